/* New file systems, as detached mounts. Except for overlay_open, these set errno and no message. */
#pragma once

#include "workspace/workspace.h"

/* `options` are "key" or "key=value", NULL-ended; or NULL. */
int new_mount(const char *type, const char *const options[], unsigned attributes);

struct layers {
    int lower, upper, work;
    int base; /* a second layer beneath `lower`, or -1 */
};

/* Opens the layers of a tree, if it is an overlay. Call it in the namespace that mounts them. */
int overlay_open(const struct workspace_tree *tree, struct layers *layers);
int overlay_mount(const struct layers *layers);

/*
 * The system folder `path`, under a layer that is kept in the empty folder `scratch`. `in_memory`,
 * which may be the same folder, gets a copy of the names of its folders.
 */
int overlay_mount_scratch(const char *path, int in_memory, int scratch);
