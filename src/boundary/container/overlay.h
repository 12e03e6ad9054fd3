/* New file systems, as detached mounts. Except for overlay_open, these set errno and no message. */
#pragma once

#include "box/mount_plan.h"
#include "lib/proto/image.h"
#include "state/saved.h"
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

/* The lower layers of an overlay, from the top down. It owns their descriptors. */
struct lower_layers {
    size_t count;
    int items[IMAGE_LAYERS_MAX + SAVED_LAYERS_MAX + 3];
};

#define AUTO_LOWER_LAYERS SCOPED(lower_layers_close)

/* Takes `fd`, and fails if that is -1. */
int lower_layers_add(struct lower_layers *lower, int fd);

/* Adds the folder `name` of each of the plan's saved layers that has one. */
int lower_layers_add_saved(struct lower_layers *lower, const struct mount_plan *mounts,
                           const char *name);
void lower_layers_close(struct lower_layers *lower);

/* A new work folder. One that an earlier overlay has had would be refused. */
int overlay_make_work(int dir, const char *name);

/* Of any number of layers. `scratch` is a folder in this mount namespace, and gets one more. */
int overlay_mount_all(const struct lower_layers *lower, int upper, int work, int scratch);

/*
 * The system folder `path`, under `lower` and a layer that is kept in the folder `scratch`.
 * `in_memory`, which may be the same folder, gets a copy of the names of its folders.
 */
int overlay_mount_scratch(const char *path, struct lower_layers *lower, int in_memory, int scratch);
