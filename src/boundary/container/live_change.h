/*
 * Changing a box that is running. Each change is made by a short-lived process that joins some of
 * its namespaces, but not its PID namespace, so the box cannot touch it.
 */
#pragma once

#include "boundary/container/container.h"

/* Opens one more listener. */
int live_open_listener(const struct container *container, struct listener *listener);

/*
 * Mounts the one grant in `mounts` at its own place, and returns the mount. `in_scratch` says
 * that the place is in a folder that the box can write; otherwise it is in the read-only root. For
 * a grant with `is_copy` it returns an empty file in that place instead.
 */
int live_mount(const struct container *container, const struct identity *identity,
               struct mount_plan *mounts, bool in_scratch);
int live_unmount(const struct container *container, int mount_fd);

/* Changes nothing, but fills in a `shared` mount of another box with what this one has there. */
int live_share(const struct container *container, struct mount *mount);

/* Changes nothing, but returns a copy of one mount, without those that lie beneath it. */
int live_open_mount(const struct container *container, const struct mount *mount);
