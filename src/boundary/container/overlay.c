#include "boundary/container/overlay.h"

#include "box/scratch.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <dirent.h>
#include <string.h>
#include <sys/mount.h>

enum { SKELETON_DEPTH = 4 }; /* reaches /usr/local/lib/python3.11/dist-packages */

int new_mount(const char *type, const char *const options[], unsigned attributes)
{
    AUTO_FD int context = fsopen(type, FSOPEN_CLOEXEC);

    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", type, 0) < 0)
        return -1;
    for (; options && *options; options++) {
        const char *equals = strchrnul(*options, '=');
        AUTO_FREE char *key = xstrndup(*options, (size_t)(equals - *options));

        if (fsconfig(context, *equals ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key,
                     *equals ? equals + 1 : NULL, 0) < 0)
            return -1;
    }
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

static int open_layer(const char *path, int *fd)
{
    *fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return *fd < 0 ? fail_errno("cannot open %s", path) : 0;
}

int overlay_open(const struct workspace_tree *tree, struct layers *layers)
{
    layers->base = -1;
    if (tree->base && open_layer(tree->base, &layers->base) < 0)
        return -1;
    if (tree->upper &&
        (open_layer(tree->lower, &layers->lower) < 0 ||
         open_layer(tree->upper, &layers->upper) < 0 || open_layer(tree->work, &layers->work) < 0))
        return -1;
    return 0;
}

int overlay_mount(const struct layers *layers)
{
    /* By descriptor, so no name needs quoting, and the box's mount table shows none. */
    AUTO_FREE char *lower =
        layers->base < 0
            ? xformat("lowerdir=%s", fd_path(layers->lower).text)
            : xformat("lowerdir=%s:%s", fd_path(layers->lower).text, fd_path(layers->base).text);
    AUTO_FREE char *upper = xformat("upperdir=%s", fd_path(layers->upper).text);
    AUTO_FREE char *work = xformat("workdir=%s", fd_path(layers->work).text);
    /* Without "volatile", unmounting would sync the whole disk. */
    const char *const options[] = {lower, upper, work, "userxattr", "volatile", NULL};

    return new_mount("overlay", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

int lower_layers_add(struct lower_layers *lower, int fd)
{
    return fd < 0 ? -1 : (lower->items[lower->count++] = fd);
}

int lower_layers_add_saved(struct lower_layers *lower, const struct mount_plan *mounts,
                           const char *name)
{
    for (size_t i = 0; i < mounts->saved.count; i++)
        if (lower_layers_add(
                lower, open_beneath(mounts->saved_fds[i], name, O_PATH | O_DIRECTORY, 0)) < 0 &&
            errno != ENOENT)
            return -1;
    return 0;
}

void lower_layers_close(struct lower_layers *lower)
{
    while (lower->count)
        fd_close(&lower->items[--lower->count]);
}

int overlay_make_work(int dir, const char *name)
{
    return remove_tree(dir, name) < 0 ? -1 : make_beneath(dir, name, 0700);
}

/*
 * Before Linux 6.8, fsconfig takes only 256 bytes of layers. mount(2) takes a page, in which all
 * fit if each is named by the number of its descriptor.
 */
static int mount_by_numbers(const char *options, int place)
{
    AUTO_FD int before = open(".", O_PATH | O_CLOEXEC);
    int result = chdir("/proc/self/fd") < 0 ? -1
                                            : mount("overlay", fd_path(place).text, "overlay",
                                                    MS_NOSUID | MS_NODEV, options);
    int reason = errno;

    if (fchdir(before) < 0 && chdir("/") < 0) /* root's box may have no right to go back */
        return -1;
    errno = reason;
    return result;
}

int overlay_mount_all(const struct lower_layers *lower, int upper, int work, int scratch)
{
    AUTO_FREE char *name = xformat("overlay-%jx", (uintmax_t)clock_ns());
    AUTO_FD int place = make_beneath(scratch, name, 0755);
    AUTO_STRV struct strv numbers = {0};

    if (place < 0 || upper < 0 || work < 0)
        return -1;
    for (size_t i = 0; i < lower->count; i++)
        strv_take(&numbers, xformat("%d", lower->items[i]));
    if (!lower->count) /* overlayfs needs one, if only an empty one */
        strv_take(&numbers, xformat("%d", place));

    AUTO_FREE char *list = strv_join(&numbers, ":");
    AUTO_FREE char *options =
        xformat("lowerdir=%s,upperdir=%d,workdir=%d,userxattr,volatile", list, upper, work);
    return mount_by_numbers(options, place) < 0
               ? -1
               : open_tree(scratch, name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
}

/*
 * The system's folders are root's, and overlayfs cannot copy up what belongs to a user whom the box
 * does not have. A folder that is also in a layer above them is the box's own, and can be written.
 */
static int copy_skeleton(int lower, const char *name, int upper, int depth)
{
    int fd = open_beneath(lower, name, O_RDONLY | O_DIRECTORY, 0);
    DIR *entries = fd < 0 ? NULL : allocated(fdopendir(fd));

    if (!entries)
        return 0; /* a folder that the box may not read stays as it is */

    AUTO_FD int copy = make_beneath(upper, name, 0755);
    int result = copy < 0 ? -1 : 0;
    for (struct dirent *entry; depth && result == 0 && (entry = readdir(entries));)
        if (entry->d_type == DT_DIR && *entry->d_name != '.')
            result = copy_skeleton(fd, entry->d_name, copy, depth - 1);
    closedir(entries);
    return result;
}

int overlay_mount_scratch(const char *path, struct lower_layers *lower, int in_memory, int scratch)
{
    AUTO_FD int system = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int skeleton = make_beneath(in_memory, "skeleton", 0755);
    AUTO_FD int upper = make_beneath(scratch, SCRATCH_UPPER, 0755);
    AUTO_FD int work = overlay_make_work(scratch, "work");

    if (system < 0 || skeleton < 0 || upper < 0 || work < 0 ||
        copy_skeleton(system, "", skeleton, SKELETON_DEPTH) < 0)
        return -1;
    if (!lower->count)
        return overlay_mount(&(struct layers){skeleton, upper, work, system});
    lower_layers_add(lower, take_fd(&skeleton));
    lower_layers_add(lower, take_fd(&system));
    return overlay_mount_all(lower, upper, work, in_memory);
}
