/*
 * The upper layer is filled before the overlay is mounted. A folder there hides a link or a file of
 * the image, and a file hides anything, so each mount point can be made without looking at what the
 * image has, and none of the image's links is followed.
 */
#include "boundary/container/image_root.h"

#include "boundary/container/overlay.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

static bool needs_mounting(const struct mount *mount)
{
    return !mount_is_cover(mount) && mount->kind != MOUNT_FOLDER && mount->kind != MOUNT_LINK &&
           mount->kind != MOUNT_TEXT;
}

static bool is_file(const struct mount *mount)
{
    struct stat status;

    return mount->kind == MOUNT_TEXT || mount->kind == MOUNT_DEVICE ||
           (mount->fd >= 0 && fstat(mount->fd, &status) == 0 && !S_ISDIR(status.st_mode));
}

/* Without its /lib, say, none of the image's programs would start. */
static int check_links(int image, const struct mount *mount)
{
    if (!text_after(mount->path, "/usr/") && !text_after(mount->path, "/bin/") &&
        !text_after(mount->path, "/sbin/") && !text_after(mount->path, "/lib"))
        return 0;

    AUTO_FREE char *parent = path_parent(mount->path + 1);
    AUTO_FD int place = open_beneath(image, parent, O_PATH | O_DIRECTORY, 0);
    if (place < 0 && errno == ELOOP)
        return fail("cannot put %s in the box: the image has a link on that path, which its "
                    "programs need; grant a narrower path, or add the files to the image",
                    mount->path);
    return 0;
}

/* Where the plan has a link, the image's entry stays: the host's /lib is not the image's. */
static int make_mount_point(struct mount *mount, int upper)
{
    AUTO_FREE char *parent = path_parent(mount->path + 1);
    AUTO_FD int dir = make_beneath(upper, parent, 0755);
    const char *name = path_name(mount->path);

    mount->is_done = mount->kind == MOUNT_FOLDER || mount->kind == MOUNT_TEXT;
    if (dir < 0 || mount->kind == MOUNT_LINK)
        return dir < 0 ? -1 : 0;
    if (!is_file(mount))
        return mkdirat(dir, name, 0755);

    AUTO_FD int file = open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0644);
    const char *text = mount->kind == MOUNT_TEXT ? mount->source : "";
    return file < 0 ? -1 : write_all(file, text, strlen(text));
}

int image_root_mount(struct mount_plan *mounts, int image, int tmpfs)
{
    AUTO_FD int upper = open_beneath(tmpfs, "root", O_PATH | O_DIRECTORY, 0);
    AUTO_FD int work = make_beneath(tmpfs, "work", 0700);
    const char *mounted = NULL;

    for (struct mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++) {
        if (mounted && path_within(mount->path, mounted))
            continue;
        if (needs_mounting(mount))
            mounted = mount->path;
        if (mount_is_cover(mount))
            mount->is_done = true; /* it covers the host's files, and there are none here */
        else if (check_links(image, mount) < 0)
            return -1;
        else if (make_mount_point(mount, upper) < 0)
            return fail_errno("cannot create a mount point for %s in the image", mount->path);
    }

    int root = overlay_mount(&(struct layers){image, upper, work, -1});
    return root < 0 ? fail_errno("cannot mount the image as the box's root") : root;
}
