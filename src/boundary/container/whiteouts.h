/*
 * Hiding paths in the host's own folders. A mount over a file is detached when the host renames
 * another file onto it, as editors do. So a read-only folder is shown through an overlay that has a
 * whiteout for each hidden name. A writable one cannot be, and can hide only folders.
 */
#pragma once

#include "box/mount_plan.h"

/* In a settled plan: chooses the masks that become whiteouts. Fails if a path could show again. */
int whiteouts_plan(struct mount_plan *mounts);

/*
 * Mounts the overlays within `parent`, which must be in place beneath `root` with nothing on it
 * yet, and sets `is_done` on their masks. The whiteouts are made in `tmpfs`.
 */
int whiteouts_mount(struct mount_plan *mounts, const struct mount *parent, int root, int tmpfs);
