/* An image beneath a box's root. */
#pragma once

#include "box/mount_plan.h"

/*
 * A detached overlay of the folder `image` and the empty `root` in `stage`, in which every node has
 * its place. Marks as `laid` the nodes that need nothing more.
 */
int image_root_mount(struct mount_plan *mount_plan, int image, int stage);
