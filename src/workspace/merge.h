/*
 * Bringing pending changes into trees that may have moved on: the host's for `motte apply`, a new
 * box's for `--from`. First every change is judged, which touches nothing; then they are written.
 */
#pragma once

#include "workspace/refs.h"

enum verdict {
    VERDICT_UNWANTED, /* not pending, or not asked for */
    VERDICT_WRITE,
    VERDICT_WRITTEN,
    VERDICT_NEEDLESS, /* the tree has it already, or has something that wins over it */
    VERDICT_STAYS,    /* a deleted folder that holds other files */
    /* The rest stay pending. */
    VERDICT_SENSITIVE,
    VERDICT_CONFLICT,
    VERDICT_BLOCKED, /* it cannot go without another that is held back */
};

struct step {
    enum verdict verdict;
    const char *why;  /* for a conflict */
    struct node seen; /* what the tree had when it was judged */
    struct signature signature;
    struct ref_id yours; /* of a ref that the user moved */
    bool is_merged;      /* and that now holds the box's commit */
    int64_t time_ns;     /* what the written file gets (times.h) */
};

struct merge {
    struct changes changes;
    struct step *steps; /* one for each change */
    struct content content;
    json_t *lineage; /* lineage.h; or NULL */
    char id[RUN_ID_LENGTH + 1];
    int roots[WORKSPACE_TREES_MAX]; /* the trees that it is judged against */
    struct strv root_paths;
};

#define AUTO_MERGE SCOPED(merge_close)
#define MERGE_CLOSED                                   \
    {                                                  \
        .content = CONTENT_CLOSED, .roots = { -1, -1 } \
    }

/* Reads a run's changes, and wants all that are pending. */
int merge_open(const struct run *run, struct merge *merge);
int merge_add_root(struct merge *merge, const char *path);
void merge_close(struct merge *merge);

static inline struct step *step_of(const struct merge *merge, const struct change *change)
{
    return &merge->steps[change - merge->changes.items];
}

char *merge_git_folder(const struct merge *merge, const struct change *change); /* absolute */

/* Holds back a change that was to be written. Returns whether it was. */
bool merge_block(const struct merge *merge, const struct change *change);

/* Gives each wanted change its verdict. */
void merge_judge(struct merge *merge, bool takes_sensitive, bool forces);

/* Writes one tree's changes beneath `root`. One that the user overtakes becomes a conflict. */
int merge_write(const struct merge *merge, size_t tree, int root, bool is_durable);

/* Clears up after a merge_write that was interrupted. */
void merge_sweep(const struct merge *merge, size_t tree, int root);
