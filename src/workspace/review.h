/* What a person or a script does with the changes of a sealed run. */
#pragma once

#include "state/run.h"

/* How many changes wait to be applied or discarded. Quick. */
int review_pending(const struct run *run, size_t *count);

/* Tells on stderr, in a screenful at most, what the run changed. Silent if nothing. */
int review_summary(const struct run *run);

/* Only the summary's lines on sensitive files. */
int review_recall_sensitive(const struct run *run);

/* For a run with nothing pending: names the runs of its workspace that the user may have meant. */
void review_mention_others(const struct state *state, const struct run *run);

struct diff_options {
    bool stat;     /* a line a file */
    bool raw;      /* do not escape the text of files */
    bool all;      /* also show, one by one, what git ignores and git's own data */
    bool is_paged; /* it will reach a terminal, though `out` is none */
};
int review_diff(const struct run *run, const struct diff_options *options, FILE *out);

/* The same for a run that has not ended: its changes so far. */
int review_diff_running(const struct state *state, const struct run *run,
                        const struct diff_options *options, FILE *out);

struct apply_options {
    struct strv paths; /* absolute; empty means all */
    bool sensitive;
    bool force;          /* overwrite what the user changed meanwhile */
    bool all_or_nothing; /* fail before any change if one would be held back */
};

/* Both need the run locked, and tell on stderr what they did and what they held back. */
int review_apply(const struct state *state, const struct run *run,
                 const struct apply_options *options);
int review_discard(const struct state *state, const struct run *run);
