/*
 * A preview: the changes of a run whose box is still at work, only to be shown. Their changeset
 * holds copies, in glimpses/NAME/ in the run's folder, so that the box cannot alter what is being
 * read and finalizing finds all as the box left it. Each taker holds a shared flock on glimpses/.
 */
#pragma once

#include "workspace/changeset/changeset.h"

struct preview {
    const struct run *run;
    int folder; /* glimpses/ */
    char *name; /* beneath the run's folder */
    struct changeset set;
};

#define AUTO_PREVIEW SCOPED(preview_close)
#define PREVIEW_CLOSED                   \
    {                                    \
        NULL, -1, NULL, CHANGESET_CLOSED \
    }

/* 1 if it took one. 0 if the run has nothing unsealed, be it only since a moment ago. */
int preview_take(const struct state *state, const struct run *run, struct preview *preview);
void preview_close(struct preview *preview);

/* Removes what killed takers left, unless another is at work. */
void previews_remove_stale(int run_dir);
