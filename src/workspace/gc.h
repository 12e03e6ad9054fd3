/* Freeing the disk space that workspaces take in the state folder. */
#pragma once

#include "state/state.h"

#include <stdint.h>

struct gc_totals {
    double age; /* given: the seconds for which a cache must have been unused */
    size_t mirrors_removed, mirrors_kept, homes_kept, caches_removed, caches_kept;
    uint64_t bytes_freed;
};

/* Removes unused mirrors, old caches, and the workspace stores that then hold nothing. */
int gc_stores(const struct state *state, struct gc_totals *totals);

/* The room that `name` and all beneath it take on disk, as far as that can be read. */
uint64_t disk_usage(int dir, const char *name);
