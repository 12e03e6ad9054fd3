/*
 * The upper layer is filled before the overlay is mounted. A folder there hides a link or a file of
 * the image, and a file hides anything, so the way to each mount point is clear without a look at
 * what the image has, and none of its links is followed.
 */
#include "boundary/container/image_root.h"

#include "boundary/container/overlay.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

static bool is_mount(const struct mount *node)
{
    return !node_is_guard(node) && node->kind != NODE_FOLDER && node->kind != NODE_LINK &&
           node->kind != NODE_TEXT;
}

static bool is_file(const struct mount *node)
{
    struct stat status;

    return node->kind == NODE_TEXT || node->kind == NODE_DEVICE ||
           (node->fd >= 0 && fstat(node->fd, &status) == 0 && !S_ISDIR(status.st_mode));
}

/* Without its /lib, say, none of the image's programs would start. */
static int check_links(int image, const struct mount *node)
{
    if (!text_after(node->path, "/usr/") && !text_after(node->path, "/bin/") &&
        !text_after(node->path, "/sbin/") && !text_after(node->path, "/lib"))
        return 0;

    AUTO_FREE char *parent = path_parent(node->path + 1);
    AUTO_FD int place = open_beneath(image, parent, O_PATH | O_DIRECTORY, 0);
    if (place < 0 && errno == ELOOP)
        return fail("cannot put %s in the box: the image has a link on the way there, which its "
                    "programs need; grant less, or put that in the image",
                    node->path);
    return 0;
}

/* Where the image has something in place of a link, it stays: the host's /lib is not the image's.
 */
static int lay(struct mount *node, int upper)
{
    AUTO_FREE char *parent = path_parent(node->path + 1);
    AUTO_FD int dir = make_beneath(upper, parent, 0755);
    const char *name = path_name(node->path);

    node->laid = node->kind == NODE_FOLDER || node->kind == NODE_TEXT;
    if (dir < 0 || node->kind == NODE_LINK)
        return dir < 0 ? -1 : 0;
    if (!is_file(node))
        return mkdirat(dir, name, 0755);

    AUTO_FD int file = open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0644);
    const char *text = node->kind == NODE_TEXT ? node->source : "";
    return file < 0 ? -1 : write_all(file, text, strlen(text));
}

int image_root_mount(struct mount_plan *mount_plan, int image, int stage)
{
    AUTO_FD int upper = open_beneath(stage, "root", O_PATH | O_DIRECTORY, 0);
    AUTO_FD int work = make_beneath(stage, "work", 0700);
    const char *mounted = NULL;

    for (struct mount *node = mount_plan->nodes; node < mount_plan->nodes + mount_plan->count;
         node++) {
        if (mounted && path_within(node->path, mounted))
            continue;
        if (is_mount(node))
            mounted = node->path;
        if (node_is_guard(node))
            node->laid = true; /* it is for the host's files, and there are none here */
        else if (check_links(image, node) < 0)
            return -1;
        else if (lay(node, upper) < 0)
            return fail_errno("cannot make a place for %s in the image", node->path);
    }

    int root = overlay_mount(&(struct layers){image, upper, work, -1});
    return root < 0 ? fail_errno("cannot mount the image as the box's root") : root;
}
