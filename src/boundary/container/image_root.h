/* A box's root that is made from an image, and not from the host's system folders. */
#pragma once

#include "box/mount_plan.h"

/*
 * A detached overlay of the folder `image` and the empty `root` in `tmpfs`, in which every mount
 * has its mount point. Sets `is_done` on the mounts that need nothing more.
 */
int image_root_mount(struct mount_plan *mounts, int image, int tmpfs);
