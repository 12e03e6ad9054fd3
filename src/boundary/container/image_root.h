/* Mounting images: as a box's root in place of the host's system folders, or anywhere else. */
#pragma once

#include "box/mount_plan.h"

struct image_overlay {
    const struct image *image;
    int store;        /* from image_open_store, in this mount namespace */
    const char *path; /* the folder of the image that is wanted, with no link in it; "" for all */
    int top;          /* one more lower layer, above the image's; or -1 */
    int upper, work;
    int scratch; /* a folder in this mount namespace, in which one more is made */
    /* Unless NULL: the folder `saved` of the saved layers of `mounts` comes beneath `top`. */
    const struct mount_plan *mounts;
    const char *saved;
};

/* Returns a detached mount. Sets errno, and no message. */
int image_mount(const struct image_overlay *overlay);

/*
 * A detached overlay of the plan's image under the empty `root` in `tmpfs`, where it makes every
 * mount point and motte's own files. Sets `is_done` on the mounts that need nothing more. What the
 * box writes goes to the plan's kept layer, or else to the folder `scratch`.
 */
int image_root_mount(struct mount_plan *mounts, int store, int tmpfs, int scratch);

/* The same for scratch space that `is_on_image`. Sets errno. */
int image_folder_mount(struct mount_plan *mounts, const struct mount *place, int store, int tmpfs,
                       int scratch);

/* The same for a MOUNT_IMAGE, whose `fd` is its store. Sets errno, and no message. */
int image_mount_for_copy(const struct mount_plan *mounts, struct mount *mount, int tmpfs);
