#include "boundary/container/overlay.h"

#include "lib/base/alloc.h"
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

int overlay_mount_scratch(const char *path, int in_memory, int scratch)
{
    AUTO_FD int lower = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int skeleton = make_beneath(in_memory, "skeleton", 0755);
    AUTO_FD int upper = make_beneath(scratch, "upper", 0755);
    AUTO_FD int work = make_beneath(scratch, "work", 0700);

    if (lower < 0 || skeleton < 0 || upper < 0 || work < 0 ||
        copy_skeleton(lower, "", skeleton, SKELETON_DEPTH) < 0)
        return -1;
    return overlay_mount(&(struct layers){skeleton, upper, work, lower});
}
