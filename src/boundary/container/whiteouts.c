#include "boundary/container/whiteouts.h"

#include "boundary/container/overlay.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/mount_table.h"

#include <sys/mount.h>
#include <sys/statvfs.h>

static const char *find_mount_beneath(const struct strv *points, const char *folder)
{
    STRV_FOREACH (point, points)
        if (path_within(point, folder) && !text_is(point, folder))
            return point;
    return NULL;
}

/* `parent` is the mount that has the mask's path. */
static int plan_mask(struct mount *mask, const struct mount *parent, struct strv *points)
{
    AUTO_FREE char *folder = path_parent(mask->path);
    struct stat status;
    bool is_folder = lstat(mask->path, &status) < 0 || S_ISDIR(status.st_mode);

    if (parent->kind == MOUNT_GRANT && parent->writable)
        return is_folder
                   ? 0
                   : fail("%s cannot be kept hidden in a folder that the box writes directly, "
                          "because it would become visible the next time it is saved; use `inputs: "
                          "copy_in` or a `read` grant, or hide the whole folder that contains it",
                          mask->path);
    if ((parent->kind != MOUNT_GRANT && parent->kind != MOUNT_SYSTEM) || parent->writable ||
        parent->shared)
        return 0;
    if (!points->count &&
        mount_table_read(AT_FDCWD, "/proc/self/mountinfo", NULL, points, NULL) < 0)
        return fail_errno("cannot read the table of mounts");

    const char *point = find_mount_beneath(points, folder);
    if (point && !is_folder)
        return fail("%s cannot be kept hidden, because %s is mounted inside its folder; grant the "
                    "other paths in that folder one by one, or hide the whole folder",
                    mask->path, point);
    mask->overlay_length = point ? 0 : strlen(folder);
    return 0;
}

static char *overlay_key(const struct mount *mask, size_t length)
{
    return xformat("%zu%.*s", mask->parent, (int)length, mask->path);
}

/* One overlay serves all that is hidden beneath its folder in the same mount. */
static void share_overlays(struct mount_plan *mounts)
{
    json_auto_t *folders = allocated(json_object());
    struct mount *end = mounts->items + mounts->count;

    for (const struct mount *mask = mounts->items; mask < end; mask++) {
        AUTO_FREE char *key = overlay_key(mask, mask->overlay_length);

        json_object_set_new_nocheck(folders, key, json_true());
    }
    for (struct mount *mask = mounts->items; mask < end; mask++)
        for (size_t length = 1; length < mask->overlay_length; length++) {
            AUTO_FREE char *key = mask->path[length] == '/' ? overlay_key(mask, length) : NULL;

            if (key && json_object_get(folders, key))
                mask->overlay_length = length;
        }
}

int whiteouts_plan(struct mount_plan *mounts)
{
    AUTO_STRV struct strv points = {0};
    AUTO_FREE size_t *above = xalloc(mounts->count * sizeof *above);
    size_t depth = 0;

    for (size_t i = 0; i < mounts->count; i++) {
        struct mount *mount = &mounts->items[i];

        while (depth && !path_within(mount->path, mounts->items[above[depth - 1]].path))
            depth--;
        if (!mount_is_cover(mount))
            above[depth++] = i;
        if (!mount->is_hidden || !depth)
            continue;
        mount->parent = above[depth - 1];
        if (plan_mask(mount, &mounts->items[mount->parent], &points) < 0)
            return -1;
    }
    if (points.count)
        share_overlays(mounts);
    return 0;
}

/* A folder of the upper layer gives its mode and times to the one that the box sees. */
static int copy_attributes(int layer, int lower, const char *folder)
{
    AUTO_FREE char *parent = path_parent(folder);
    const char *name = *folder ? folder : ".";
    struct stat status;

    if (fstatat(lower, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        (fchmodat(layer, name, (status.st_mode & ACCESSPERMS) | S_IRWXU, 0) < 0 ||
         utimensat(layer, name, (struct timespec[]){status.st_atim, status.st_mtim}, 0) < 0))
        return -1;
    return *folder ? copy_attributes(layer, lower, parent) : 0;
}

static int add_whiteout(int layer, int lower, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int dir = make_beneath(layer, parent, S_IRWXU);

    return dir < 0 || mknodat(dir, path_name(path), S_IFCHR, 0) < 0
               ? -1
               : copy_attributes(layer, lower, parent);
}

static int mount_overlay(struct mount_plan *mounts, struct mount *first, int root, int tmpfs)
{
    AUTO_FREE char *folder = xstrndup(first->path, first->overlay_length);
    AUTO_FREE char *name = xformat("whiteouts-%td", first - mounts->items);
    AUTO_FD int layer = make_beneath(tmpfs, name, S_IRWXU);
    AUTO_FD int lower = open_beneath(root, folder + 1, O_PATH | O_DIRECTORY, 0);
    struct statvfs system;

    if (lower < 0 && (errno == ENOENT || errno == EACCES)) /* then it needs no cover */
        return 0;
    if (layer < 0 || lower < 0 || fstatvfs(lower, &system) < 0)
        return -1;
    for (struct mount *mask = first;
         mask < mounts->items + mounts->count && path_within(mask->path, folder); mask++)
        if (mask->overlay_length && mask->parent == first->parent) {
            mask->is_done = true;
            if (add_whiteout(layer, lower, path_within(mask->path, folder)) < 0)
                return -1;
        }

    AUTO_FREE char *layers = xformat("lowerdir=%s:%s", fd_path(layer).text, fd_path(lower).text);
    AUTO_FD int overlay = new_mount("overlay", (const char *const[]){layers, "userxattr", NULL},
                                    MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                                        (system.f_flag & ST_NOEXEC ? MOUNT_ATTR_NOEXEC : 0));
    return overlay < 0 ? -1
                       : move_mount(overlay, "", lower, "",
                                    MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

int whiteouts_mount(struct mount_plan *mounts, const struct mount *parent, int root, int tmpfs)
{
    size_t number = (size_t)(parent - mounts->items);

    for (struct mount *mask = &mounts->items[number + 1];
         mask < mounts->items + mounts->count && path_within(mask->path, parent->path); mask++)
        if (mask->overlay_length && mask->parent == number && !mask->is_done &&
            mount_overlay(mounts, mask, root, tmpfs) < 0)
            return fail("cannot hide %s, because an overlay cannot be mounted on its folder: %s; "
                        "grant the other paths in that folder one by one",
                        mask->path, strerror(errno));
    return 0;
}
