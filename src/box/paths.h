/* The policy's `read`, `write` and `writable` paths: resolved once, checked, and put in the mount
 * plan.
 */
#pragma once

#include "box/mount_plan.h"
#include "policy/policy.h"

enum { GRANTS_MAX = 256 };

struct grant_bounds {
    const char *workspace; /* real paths */
    const char *state;
    bool workspace_is_given; /* to this box, or to another of the run */
    bool lacks_proc;         /* the box has none of its own, and so may be granted the host's */
};

/* Whether the box has its own at `path`, which a host's would undo: /proc and most of /dev. */
bool is_reserved(const char *path);

/* Adds `read` and `write` to the mount plan, and their real paths to `granted`. */
int grants_add(struct mount_plan *mount_plan, const struct policy *policy,
               const struct grant_bounds *bounds, struct strv *granted);

/* Adds `writable`. The grants and the workspace must be in the mount plan by now. */
int grants_add_scratch(struct mount_plan *mount_plan, const struct policy *policy);

/*
 * Resolves `path` as realpath does, and adds the links that it passes through to the mount plan, so
 * that the same name works inside. Their own paths go to `links`, which may be NULL.
 */
char *grants_follow(struct mount_plan *mount_plan, const char *path, struct strv *links);
