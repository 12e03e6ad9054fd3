/*
 * Changing a box that is running. Each change is made by a short-lived process that joins some of
 * its namespaces, but not that of its processes, so the box cannot touch it.
 */
#pragma once

#include "boundary/container/container.h"

/* Opens one more door. */
int amend_open_door(const struct container *container, struct door *door);

/*
 * Mounts the one grant in `view` at its own place, and returns the mount. `in_scratch` says that
 * the place is in a folder that the box can write; otherwise it is in the read-only root.
 */
int amend_mount(const struct container *container, const struct identity *identity,
                struct view *view, bool in_scratch);
int amend_unmount(const struct container *container, int mount);

/* Changes nothing, but fills in a `shared` node of another box with what this one has there. */
int amend_share(const struct container *container, struct node *node);
