/* A mirror: a plain copy of a folder of the host, in `tree`, with its `index` beside it. */
#pragma once

#include "workspace/mirror/scan.h"

struct mirror {
    int fd;
    const char *path; /* of the same folder */
    uid_t uid;        /* who owns the copy */
    gid_t gid;
};

/* Brings a mirror up to date. Nobody may be using it. */
int mirror_update(const struct mirror *mirror, const struct scan_scope *scope,
                  struct scan_result *scanned);

/* Whether it is up to date already. Changes nothing. */
bool mirror_is_current(const struct mirror *mirror, const struct scan_scope *scope,
                       struct scan_result *scanned);

/*
 * Makes `tree` in the empty folder `delta`: an overlay's layer that brings `base` up to date, and
 * leaves it as it is. Git reads through no layers, so each git folder is in there whole and opaque,
 * with hard links for its objects and its index. If the top is one, the delta does not need its
 * base. Fails, perhaps with no message, if the base is of no use or the delta would be large.
 */
int mirror_make_delta(const struct mirror *delta, const struct mirror *base,
                      const struct scan_scope *scope, struct scan_result *scanned,
                      bool *needs_base);

/* Removes the mirror `name` in `dir`. On failure it sets errno, and no message. */
int mirror_remove(int dir, const char *name);
