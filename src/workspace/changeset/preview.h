/*
 * A preview: the changes of a run whose box is still running, which can only be shown. Its
 * changeset holds copies, in glimpses/NAME/ in the run's folder, so that the box cannot alter what
 * is being read and finalizing finds all as the box left it. Each reader holds a shared flock on
 * glimpses/.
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
#define PREVIEW_CLOSED ((struct preview){NULL, -1, NULL, CHANGESET_CLOSED})

/* Returns 1 if it took a preview, and 0 if the run is finalized, even if only a moment ago. */
int preview_take(const struct state *state, const struct run *run, struct preview *preview);
void preview_close(struct preview *preview);

/* Removes the previews that killed readers left, unless another reader is active. */
void previews_remove_stale(int run_dir);
