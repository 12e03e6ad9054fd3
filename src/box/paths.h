/* The policy's `read`, `write` and `writable` paths: resolved, checked and put in a mount plan. */
#pragma once

#include "box/mount_plan.h"
#include "policy/policy.h"

enum { PATHS_MAX = 256 };

struct path_context {
    const char *workspace; /* real paths */
    const char *state;
    bool workspace_is_given; /* to this box, or to another of the run */
    bool lacks_proc;         /* the box has none of its own, and so may be granted the host's */
};

/* Whether the box has its own at `path`, which a host's would undo: /proc and most of /dev. */
bool is_reserved(const char *path);

/* Adds `read` and `write` to the mount plan, and their real paths to `granted`. */
int paths_add(struct mount_plan *mounts, const struct policy *policy,
              const struct path_context *context, struct strv *granted);

/* Adds `writable`. The grants and the workspace must be in the mount plan by now. */
int paths_add_scratch(struct mount_plan *mounts, const struct policy *policy);

/*
 * Resolves `path` as realpath does, and adds the links that it passes through to the mount plan, so
 * that the same name works inside. Their own paths go to `links`, which may be NULL.
 */
char *paths_resolve(struct mount_plan *mounts, const char *path, struct strv *links);

/*
 * Fails if one of those links is in `folder` and `real` is not. Whoever wrote a folder chose its
 * links: an untrusted repository, or a box that ran before.
 */
int paths_check_links(const struct strv *links, const char *real, const char *folder);
