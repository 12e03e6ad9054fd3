/* Carrying out a mount plan: the mounts of a box, and the Landlock rules that repeat them. */
#pragma once

#include "boundary/container/overlay.h"
#include "box/identity.h"
#include "box/mount_plan.h"
#include "lib/os/landlock.h"
#include "workspace/workspace.h"

/*
 * Takes a detached copy of each host path in the plan, other than the system's. Root does this
 * before the box's namespaces exist, since only there can it make id-mapped mounts; other users do
 * it inside.
 */
int mounts_open(struct mount_plan *mounts, const struct identity *identity);

/* In a box's namespaces: a detached copy of its folder `path`. Sets errno, and no message. */
int mounts_copy(int root, const char *path, bool writable);

struct root_builder {
    struct mount_plan *mounts;
    const struct identity *identity;
    const struct workspace *workspace;
    uint64_t scratch_bytes;
    const struct landlock *rules;
    bool nests; /* the command may make namespaces and mounts of its own */
    /* set by mounts_build */
    struct layers layers[WORKSPACE_TREES_MAX];
    int root, tmpfs;
    int disk;   /* mounts->scratch, only until it returns */
    int images; /* the store of the plan's image, if it has one */
};

/* In the new namespaces: builds the root, becomes the box's user, and detaches the host's root. */
int mounts_build(struct root_builder *builder);
