/* Reviewing a run's changes: the functions behind `motte diff`, `apply`, `undo` and `discard`. */
#pragma once

#include "state/run.h"

struct changeset;

/* Counts the pending changes, except those that git ignores. It reads only one small file. */
int review_pending(const struct run *run, size_t *count);

/* Prints a short summary of the run's changes on stderr, or nothing if there are none. */
int review_summary(const struct run *run);

/* The same for what a live run has put in the user's folder. */
int review_summary_of_live(const struct run *applied);

/* Only the summary's lines on sensitive files. */
int review_summary_of_sensitive(const struct run *run);

/* For a run with nothing pending: names the runs of its workspace that the user may have meant. */
void review_mention_others(const struct state *state, const struct run *run);

struct diff_options {
    bool stat;           /* a line a change */
    bool raw;            /* only a patch of the files, with their text as it is */
    bool all;            /* also show, one by one, what git ignores */
    bool is_paged;       /* it will reach a terminal, though `out` is none */
    bool is_last;        /* the user named the run `last` */
    bool is_unread;      /* it is for a report, and does not decide what a later apply takes */
    bool ends_in_digest; /* its last line is the command that applies exactly what it showed */
    bool is_live;        /* so that command names the run, and not this moment of it */
    const char *name;    /* of the run in messages, if that is not its id; or NULL */
    const char *heading; /* a comment to print first, or NULL */
};

/* `state` is needed only for `is_last`. */
int review_diff(const struct state *state, const struct run *run,
                const struct diff_options *options, FILE *out);

struct apply_options {
    struct strv paths;  /* absolute; empty means all */
    const char *branch; /* put the work there, and leave the checkout alone; or NULL */
    const char *digest; /* fail unless the pending changes are those of that diff; or NULL */
    bool sensitive, ignored;
    bool force;        /* overwrite what the user changed meanwhile */
    bool keeps_both;   /* keep both sides of a conflict */
    bool is_automatic; /* `run --apply`: take new ignored files, and fail if any is held back */
    bool is_last;      /* the user named the run `last` */
    bool has_synced;   /* the box has had changes of the user's since it started */
    const char *name;  /* of the run in messages, if that is not its id; or NULL */
};

/* These need the run locked. They report on stderr what they did and what they held back. */
int review_apply(const struct state *state, const struct run *run,
                 const struct apply_options *options);
int review_undo(const struct state *state, const struct run *run);
int review_discard(const struct state *state, const struct run *run);

/*
 * Applies `undo`, the changes that take back the live run `name`, but for the files in `kept`. With
 * `keeps_both`, a file that conflicts gets markers and a repository that does is left as it is.
 */
int review_undo_live(const struct state *state, const struct run *undo, const char *name,
                     bool keeps_both, const struct strv *kept);

/*
 * Applies all of `set` that needs nobody's decision, and updates its states in memory. For each
 * change that must wait, it adds a line to `waiting`.
 */
int review_apply_live(const struct state *state, const struct run *run, struct changeset *set,
                      struct strv *waiting);
