/*
 * motte's own layer lies above the image's, and is filled before the overlay is mounted. A folder
 * there hides a link or a file of the image, and a file hides anything, so each mount point can be
 * made without looking at what the image has, and none of the image's links is followed. The upper
 * layer then gets only what the box writes.
 */
#include "boundary/container/image_root.h"

#include "boundary/container/overlay.h"
#include "box/scratch.h"
#include "image/lookup.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

static int add_image_layers(const struct image_overlay *overlay, struct lower_layers *lower)
{
    struct layer_numbers numbers;

    if (image_folder_layers(overlay->image, overlay->store, overlay->path, &numbers) < 0)
        return -1;
    for (size_t i = 0; i < numbers.count; i++)
        if (lower_layers_add(lower, image_open_layer(overlay->image, overlay->store,
                                                     numbers.items[i], overlay->path)) < 0)
            return -1;
    return 0;
}

int image_mount(const struct image_overlay *overlay)
{
    AUTO_LOWER_LAYERS struct lower_layers lower = {0};

    if ((overlay->top >= 0 &&
         lower_layers_add(&lower, fcntl(overlay->top, F_DUPFD_CLOEXEC, 0)) < 0) ||
        (overlay->saved && lower_layers_add_saved(&lower, overlay->mounts, overlay->saved) < 0) ||
        add_image_layers(overlay, &lower) < 0)
        return -1;
    return overlay_mount_all(&lower, overlay->upper, overlay->work, overlay->scratch);
}

static bool needs_mounting(const struct mount *mount)
{
    return !mount_is_cover(mount) && mount->kind != MOUNT_FOLDER && mount->kind != MOUNT_LINK &&
           mount->kind != MOUNT_TEXT && !mount->is_copy;
}

static bool is_file(const struct mount *mount)
{
    struct stat status;

    return mount->kind == MOUNT_TEXT || mount->kind == MOUNT_DEVICE || mount->is_copy ||
           (mount->fd >= 0 && fstat(mount->fd, &status) == 0 && !S_ISDIR(status.st_mode));
}

/* Without its /lib, say, none of the image's programs would start. */
static int check_links(const struct image *image, int store, const struct mount *mount)
{
    if (!text_after(mount->path, "/usr/") && !text_after(mount->path, "/bin/") &&
        !text_after(mount->path, "/sbin/") && !text_after(mount->path, "/lib"))
        return 0;
    if (image_reach(image, store, mount->path) < 0 && errno == ELOOP)
        return fail("cannot put %s in the box: the image has a link on that path, which its "
                    "programs need; grant a narrower path, or add the files to the image",
                    mount->path);
    return 0;
}

/* Makes `path` in `layer`. */
static int make_mount_point(const struct mount *mount, int layer, const char *path, bool is_wanted)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int dir = make_beneath(layer, parent, 0755);
    const char *name = path_name(path);

    if (dir < 0 || !is_wanted)
        return dir < 0 ? -1 : 0;
    if (mount->kind == MOUNT_LINK)
        return symlinkat(mount->source, dir, name);
    if (!is_file(mount))
        return mkdirat(dir, name, 0755);

    AUTO_FD int file = open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL,
                                    mount->is_copy     ? mount->mode
                                    : mount->is_script ? 0755
                                                       : 0644);
    const char *text = mount->kind == MOUNT_TEXT ? mount->source : "";
    return file < 0 ? -1 : write_all(file, text, strlen(text));
}

/* Where the plan has a link, the image's entry stays: the host's /lib is not the image's. */
static bool yields_to_image(const struct image_overlay *overlay, const struct mount *mount)
{
    return mount->kind == MOUNT_LINK && !mount->replaces && !*overlay->path &&
           !path_within(mount->path, "/dev") && !path_within(mount->path, "/.motte") &&
           image_reach(overlay->image, overlay->store, mount->path) == 0;
}

/* What the box has written or removed there stays so. Motte's layer lies above the saved ones. */
static bool yields_to_saved(const struct mount_plan *mounts, const struct mount *mount)
{
    AUTO_FREE char *path = xformat(SCRATCH_WRITTEN "/" LAYER_ROOT "%s", mount->path);

    for (size_t i = 0; !needs_mounting(mount) && i < mounts->saved.count; i++) {
        AUTO_FD int entry = open_beneath(mounts->saved_fds[i], path, O_PATH | O_NOFOLLOW, 0);

        if (entry >= 0)
            return !mount_is_renewed(mount);
    }
    return false;
}

/* The upper layer of an earlier run must not hide what this run has anew. */
static void remove_renewed(const struct mount_plan *mounts, int upper)
{
    FOREACH (mount, mounts) {
        AUTO_FREE char *parent = mount_is_renewed(mount) ? path_parent(mount->path + 1) : NULL;
        AUTO_FD int dir = parent ? open_beneath(upper, parent, O_PATH | O_DIRECTORY, 0) : -1;

        if (dir >= 0)
            remove_tree(dir, path_name(mount->path));
    }
}

/* Fills `layer` for the mounts that lie directly on the overlay, which will be at `place`. */
static int fill_layer(struct mount_plan *mounts, const struct image_overlay *overlay, int layer,
                      const struct mount *place)
{
    const char *mounted = NULL;

    FOREACH (mount, mounts) {
        const char *path = path_within(mount->path, place ? place->path : "/");

        if (!path || mount == place || (mounted && path_within(mount->path, mounted)))
            continue;
        if (needs_mounting(mount))
            mounted = mount->path;
        else
            mount->is_done = true;
        if (mount_is_cover(mount)) /* it covers the host's files, and there are none here */
            continue;
        if (!place && check_links(overlay->image, overlay->store, mount) < 0)
            return -1;
        if (make_mount_point(mount, layer, path,
                             !yields_to_image(overlay, mount) && !yields_to_saved(mounts, mount)) <
            0)
            return fail_errno("cannot create a mount point for %s in the image", mount->path);
    }
    return 0;
}

/*
 * Here motte's files go in the upper layer, where a box may change them. A box that goes on has
 * them already, and gets the rest through the overlay.
 */
int image_folder_mount(struct mount_plan *mounts, const struct mount *place, int store, int tmpfs,
                       int scratch)
{
    AUTO_FREE char *name = scratch_name(mounts, place), *work_name = xformat("%s-work", name);
    AUTO_FD int upper = make_beneath(scratch, name, place->mode);
    AUTO_FD int work = overlay_make_work(scratch, work_name);
    const struct image_overlay overlay = {mounts->image, store, place->source, -1,  upper,
                                          work,          tmpfs, mounts,        name};

    return upper < 0 || work < 0 ||
                   (!mounts->goes_on && fill_layer(mounts, &overlay, upper, place) < 0)
               ? -1
               : image_mount(&overlay);
}

/* Makes the upper and work folders in `written`, which it closes. */
static int mount_with_upper(struct image_overlay overlay, int written)
{
    AUTO_FD int folder = written;
    AUTO_FD int upper = overlay.upper = make_beneath(folder, LAYER_ROOT, 0755);
    AUTO_FD int work = overlay.work = overlay_make_work(folder, LAYER_WORK);

    if (overlay.mounts && overlay.mounts->goes_on)
        remove_renewed(overlay.mounts, upper);
    return upper < 0 || work < 0 ? -1 : image_mount(&overlay);
}

static int open_written(const struct layer *kept, int store, int scratch)
{
    return kept ? open_beneath(store, kept->folder, O_PATH | O_DIRECTORY, 0)
                : make_beneath(scratch, SCRATCH_WRITTEN, 0700);
}

int image_root_mount(struct mount_plan *mounts, int store, int tmpfs, int scratch)
{
    AUTO_FD int own = open_beneath(tmpfs, "root", O_PATH | O_DIRECTORY, 0);
    const struct image_overlay overlay = {
        mounts->image, store, "", own, .scratch = tmpfs, mounts, SCRATCH_WRITTEN "/" LAYER_ROOT};

    if (own < 0)
        return fail_errno("cannot make the layers of the box's root");
    if (fill_layer(mounts, &overlay, own, NULL) < 0)
        return -1;

    int root = mount_with_upper(overlay, open_written(mounts->kept_layer, store, scratch));
    return root < 0 ? fail_errno("cannot mount the image as the box's root") : root;
}

int image_mount_for_copy(const struct mount_plan *mounts, struct mount *mount, int tmpfs)
{
    AUTO_FD int store = take_fd(&mount->fd);

    return mount_with_upper(
        (struct image_overlay){mount->image, store, "", -1, .scratch = tmpfs},
        open_written(mount->writable ? mounts->kept_layer : NULL, store, tmpfs));
}
