/*
 * Overlayfs without privilege refuses to rename a folder that exists in its lower layer: EXDEV.
 * mv hides that by copying, but rename(2) in Python, Node or git does not. So the supervisor holds
 * such a call while the folder is lifted: its content moves into a new folder, which lies wholly in
 * the upper layer and takes the old one's name. Then the call goes on, and succeeds.
 *
 * This happens here, inside the box and with the box's rights, because the box names the path.
 */
#include "guest/lift.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"

#include <stdio.h>

enum { LIFT_DEPTH_MAX = 200 };

static int lift(int dir, const char *name, int depth);

static int move(int from, const char *name, int to, int depth)
{
    struct stat status;

    if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;

    /* A folder must be writable to get a new parent, and readable to be lifted. */
    bool locked = S_ISDIR(status.st_mode) && (status.st_mode & S_IRWXU) != S_IRWXU;
    if (locked && fchmodat(from, name, status.st_mode | S_IRWXU, 0) < 0)
        return -1;

    int result = renameat(from, name, to, name);
    if (result < 0 && errno == EXDEV && S_ISDIR(status.st_mode) && lift(from, name, depth + 1) == 0)
        result = renameat(from, name, to, name);
    if (locked && fchmodat(result < 0 ? from : to, name, status.st_mode, 0) < 0)
        return -1;
    return result;
}

static int move_all(int from, int to, int depth)
{
    AUTO_STRV struct strv names = {0};

    if (list_dir(from, "", &names) < 0)
        return -1;
    STRV_FOREACH (name, &names)
        if (move(from, name, to, depth) < 0)
            return -1;
    return 0;
}

static char *spare_name(void)
{
    return xformat(".motte-rename-%jx", (uintmax_t)clock_ns());
}

static int lift(int dir, const char *name, int depth)
{
    AUTO_FREE char *spare = spare_name();
    AUTO_FD int old = open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0);
    struct stat status;

    if (depth > LIFT_DEPTH_MAX || old < 0 || fstat(old, &status) < 0 ||
        mkdirat(dir, spare, 0700) < 0)
        return -1;

    AUTO_FD int new = open_beneath(dir, spare, O_RDONLY | O_DIRECTORY, 0);
    bool lifted = new >= 0 && fchmod(old, status.st_mode | S_IRWXU) == 0 &&
                  move_all(old, new, depth) == 0 && renameat(dir, spare, dir, name) == 0;
    if (!lifted) {
        move_all(new, old, depth);
        unlinkat(dir, spare, AT_REMOVEDIR);
    }
    fchmod(lifted ? new : old, status.st_mode);
    futimens(lifted ? new : old, (struct timespec[]){status.st_atim, status.st_mtim});
    return lifted ? 0 : -1;
}

int lift_folder(const char *path)
{
    AUTO_FREE char *parent = path_parent(path), *spare = spare_name();
    AUTO_FD int dir = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *name = path_name(path);

    /* Only trying tells whether it was lifted already. */
    if (renameat(dir, name, dir, spare) == 0)
        return renameat(dir, spare, dir, name);
    return errno == EXDEV ? lift(dir, name, 0) : -1;
}
