/* An image beneath a box's root. */
#pragma once

#include "box/mount_plan.h"

/*
 * A detached overlay of the folder `image` and the empty `root` in `stage`, in which every node has
 * its place. Marks as `laid` the nodes that need nothing more.
 */
int underlay_mount(struct view *view, int image, int stage);
