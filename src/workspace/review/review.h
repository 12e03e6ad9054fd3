/* Reviewing a run's changes: the functions behind `motte diff`, `apply`, `undo` and `discard`. */
#pragma once

#include "state/run.h"

/* Counts the pending changes, except those that git ignores. It reads only one small file. */
int review_pending(const struct run *run, size_t *count);

/* Prints a short summary of the run's changes on stderr, or nothing if there are none. */
int review_summary(const struct run *run);

/* Only the summary's lines on sensitive files. */
int review_summary_of_sensitive(const struct run *run);

/* For a run with nothing pending: names the runs of its workspace that the user may have meant. */
void review_mention_others(const struct state *state, const struct run *run);

struct diff_options {
    bool stat;     /* a line a change */
    bool raw;      /* only a patch of the files, with their text as it is */
    bool all;      /* also show, one by one, what git ignores */
    bool is_paged; /* it will reach a terminal, though `out` is none */
    bool is_last;  /* the user named the run `last` */
};

/* If the run has not ended, its changes so far. `state` is needed only then, or for `is_last`. */
int review_diff(const struct state *state, const struct run *run,
                const struct diff_options *options, FILE *out);

struct apply_options {
    struct strv paths;  /* absolute; empty means all */
    const char *branch; /* put the work there, and leave the checkout alone; or NULL */
    bool sensitive, ignored;
    bool force;        /* overwrite what the user changed meanwhile */
    bool keeps_both;   /* keep both sides of a conflict */
    bool is_automatic; /* `run --apply`: take new ignored files, and fail if any is held back */
    bool is_last;      /* the user named the run `last` */
};

/* These need the run locked. They report on stderr what they did and what they held back. */
int review_apply(const struct state *state, const struct run *run,
                 const struct apply_options *options);
int review_undo(const struct state *state, const struct run *run);
int review_discard(const struct state *state, const struct run *run);

/* The run whose apply was the latest in `workspace`, of those that can be undone. */
int review_find_applied(const struct state *state, const char *workspace, struct run *run);
