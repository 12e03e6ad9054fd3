/*
 * Merging changes into trees that may have changed since: the user's for `motte apply` and `motte
 * undo`, and a new box's for `--from`. A merge makes a decision for each change and computes its
 * result. It writes only in the changeset, and a transaction (transaction.h) then carries it out.
 *
 * merge.c selects changes and holds back those that depend on others, merge_file.c merges files,
 * merge_masked.c files with secrets, and merge_git.c refs, indexes and checkouts.
 */
#pragma once

#include "workspace/changeset/object_store.h"

enum merge_decision {
    DECISION_NOT_SELECTED, /* not pending, or not asked for */
    DECISION_WRITE,
    DECISION_SKIP,        /* the tree has it already, or has something that wins over it */
    DECISION_KEEP_FOLDER, /* a deleted folder that holds other files */
    DECISION_ON_BRANCH,   /* it arrives in a commit that is not checked out */
    /* The rest stay pending. */
    /* It was not committed, and belongs on a branch that is not checked out. */
    DECISION_NEEDS_BRANCH,
    DECISION_SENSITIVE,
    DECISION_LEFT_OUT,
    DECISION_BLOCKED,  /* it depends on another change that is held back */
    DECISION_CONFLICT, /* then nothing is applied */
    DECISION_COUNT
};

struct merge_outcome {
    enum merge_decision decision;
    char *why;        /* for a conflict, also if that only holds the change back */
    struct node seen; /* what the tree had when the decision was made */
    struct signature signature;
    struct node result; /* what it is to have */
    int64_t time_ns;    /* for a written file */
    bool is_merged;     /* the result has both sides' work */
    bool is_overruled;  /* by what the user has staged or committed */
    bool is_open;       /* some process is writing what was seen */
    bool has_other_names;
};

/* The user's side of a checkout. It is read only if changes to its repository are selected. */
struct checkout_state {
    char *folder, *work; /* absolute; the second may be NULL */
    struct git git;      /* to read it */
    struct object_store store;
    json_t *refs;                                  /* NULL if it was not read */
    struct git_listing *index, *box_side, *merged; /* the user's, the box's, and the result */
    struct git_listing *base;  /* the listing that the box started from, or NULL */
    char *head[2], *commit[2]; /* the box's HEAD before and after, and its commit */
    bool has_moved;            /* the box moved its HEAD */
    bool follows;              /* the user's HEAD, index and files go along with that */
    char *tip;                 /* of the branch that `--branch` makes, or NULL */
    bool is_named;             /* the enclosing repository refers to that commit */
    bool has_arrived;          /* the user's HEAD has the box's commits already */
};

struct merge_options {
    bool sensitive;
    bool force;      /* overwrite whatever the user changed too */
    bool keeps_both; /* turn conflicts into markers, or into a second file */
    bool is_undo;    /* then no ref moves that the user has moved since */
    /* The changes are the user's and the trees are a running box's, so the two swap their roles. */
    bool is_sync;
    bool is_live;    /* nobody is there to ask, so a conflict holds back only what depends on it */
    bool moves_base; /* later changesets will start from what this one does not hold back */
    bool has_synced; /* the box's index may hold an edit of the user's that its files do not */
    bool by_content; /* no index decides about a file */
    bool keeps_git;  /* HEAD stays, whatever it is; and no stash entry is dropped */
    bool ignores_writers; /* the trees seem to have every file open for writing */
};

struct merge {
    const struct changeset *set;
    const struct changes *changes; /* the changeset's, or those that undo an apply of it */
    struct merge_options options;
    struct merge_outcome *outcomes; /* one for each change */
    struct checkout_state *states;  /* one for each checkout */
    struct changes extra;           /* further steps, from what is there to what is to be */
    int roots[CHANGE_TREES_MAX];
    struct strv root_paths;
    json_t *rewritten;    /* rewritten.h; or NULL */
    struct strv notes;    /* to print once the merge is applied */
    struct strv warnings; /* the same, even when quiet */
};

#define AUTO_MERGE SCOPED(merge_close)
#define MERGE_CLOSED ((struct merge){.roots = {-1, -1, -1}})

void merge_open(struct merge *merge, const struct changeset *set, const struct changes *changes,
                struct merge_options options);
int merge_add_root(struct merge *merge, const char *path); /* for each tree in turn */
void merge_close(struct merge *merge);

static inline struct merge_outcome *outcome_of(const struct merge *merge,
                                               const struct change *change)
{
    return &merge->outcomes[change - merge->changes->items];
}

static inline enum merge_decision decision_of(const struct merge *merge,
                                              const struct change *change)
{
    return outcome_of(merge, change)->decision;
}

static inline struct checkout_state *state_of(const struct merge *merge, size_t checkout)
{
    return &merge->states[checkout - 1];
}

/* Which changes the user asked for. */
struct selection {
    struct strv paths; /* absolute; empty means all that wait for a plain apply */
    bool ignored;      /* and what git ignores */
    bool new_ignored;  /* or of that only what is new or changed */
    bool beside;       /* and what lies beside the workspace */
};
int merge_select(const struct merge *merge, const struct selection *selection);

/* Makes the decision for each selected change. */
int merge_decide(struct merge *merge);

/* The same for `apply --branch`, in branch.c. */
int merge_onto_branch(struct merge *merge, const char *name);

/* The state that a change gets once the merge is carried out. */
enum change_state merge_state_after(const struct merge *merge, const struct change *change);

size_t merge_count(const struct merge *merge,
                   enum merge_decision decision); /* counts only reported changes */
bool merge_is_reported(const struct merge *merge, const struct change *change);

/* Calls `report` with a line for each of the first few conflicts. */
void merge_report_conflicts(const struct merge *merge, void (*report)(const char *format, ...));

/* apply.c: opens the user's own folders as the roots, and reports what was done unasked. */
int merge_open_trees(struct merge *merge);
void merge_report_results(const struct merge *merge, const struct changes *steps);

/* The rest is shared only among the files that implement a merge. */

void merge_conflict(const struct merge *merge, const struct change *change, const char *format, ...)
    PRINTF(3, 4);

/* merge_file.c. merge_check_paths runs after merge_file has seen every file. */
int merge_file(struct merge *merge, const struct change *change);
void merge_check_paths(struct merge *merge);

int merge_read_indexes(const struct merge *merge);

/* A file's entry in the user's index, or "" for none; NULL if that is unknown or is to change. */
const char *merge_unchanged_entry(const struct merge *merge, const struct change *change);
void merge_guard_undo(const struct merge *merge, const struct change *change);

/* Three ways, by git. Returns one of these, or -1. `result` gains its size and hash. */
enum { TEXT_CLEAN, TEXT_MARKED, TEXT_BINARY };
int merge_text(const struct content *content, const struct node *base, const struct node *yours,
               const struct node *box_side, struct node *result);

/* merge_git.c. merge_repositories runs before the files are merged, and merge_checkouts after. */
int merge_repositories(struct merge *merge);
int merge_checkouts(struct merge *merge);
int merge_read_repository(const struct merge *merge, size_t repository);
int merge_ref(struct merge *merge, const struct change *change);
int merge_stash(const struct merge *merge, const struct change *change, bool drops);
int merge_warn_of_dropped(struct merge *merge, const struct changes *steps);
int merge_add_ref(struct merge *merge, size_t checkout, const char *name, const char *value);

/* Merges `box_side` into `yours`. Returns 1, and names a path in the error, if they conflict. */
int merge_listings(const struct merge *merge, const struct git *store, struct git_listing *base,
                   struct git_listing *yours, struct git_listing *box_side,
                   struct merge_options options);

/* Stores an entry's blob as content. Returns TEXT_BINARY if it is too large, else 0 or -1. */
int merge_keep_blob(const struct content *content, const struct git *store, const char *entry,
                    struct node *node);

/* rebase.c: makes the box's commits on a branch again on top of the user's. 1 if it cannot. */
int merge_rebase(struct merge *merge, const struct change *change);

/* Why a repository's new commits must keep their ids, or NULL if they may be rewritten. */
const char *merge_why_ids_are_fixed(const struct merge *merge, size_t repository);

/* Adds the tips whose commits exist outside the box: the user's, and those of remotes. */
void merge_public_tips(const struct merge *merge, size_t repository, struct strv *tips);

/* sign.c: signs the new commits that the refs among `steps` reach, and updates those steps. */
int sign_steps(struct merge *merge, struct changes *steps);

/*
 * merge_masked.c: decides a change that involves secrets or placeholders, once its outcome has
 * `seen`. Returns 1 if it decided, 0 if the change is an ordinary one, or -1. `fd` is open on the
 * user's file.
 */
int merge_masked(struct merge *merge, const struct change *change, int fd);

/* Whether a conflict is one that --force does not settle. */
bool masked_resists_force(const struct merge_outcome *outcome);

/* git overwrites an ignored file without a word when it checks out a commit that has its path. */
void masked_guard_commits(const struct merge *merge);
