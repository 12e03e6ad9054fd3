/*
 * Overlayfs without privilege refuses to rename a folder that exists in its lower layer: EXDEV. mv
 * hides that by copying, but rename(2) in Python, Node or git does not. So the supervisor holds
 * such a call while the folder is copied up: its content moves into a spare folder, which lies
 * wholly in the upper layer and takes the old one's name. Then the call goes on, and succeeds.
 *
 * This happens here, inside the box and with the box's rights, because the box names the path.
 *
 * It cannot be one step: RENAME_EXCHANGE gets EXDEV too, and only an empty folder can be replaced.
 * So the box may end half way, and supervisor/copy_up.c then moves all back. For that, at every
 * instant,
 *   - each file is either in the old folder, or at the same path in the spare one;
 *   - a folder of the spare one is whole, unless the upper layer still has its original.
 */
#include "guest/copy_up.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"

#include <sys/xattr.h>

struct folder_entry {
    int dir;
    const char *name;
};

static int move_folder(struct folder_entry old, struct folder_entry new, int depth);

/* A folder must be writable to get a new parent, and readable to be emptied. */
static bool is_locked(const struct stat *status)
{
    return S_ISDIR(status->st_mode) && (status->st_mode & S_IRWXU) != S_IRWXU;
}

static int rename_entry(struct folder_entry old, struct folder_entry new)
{
    return renameat2(old.dir, old.name, new.dir, new.name, RENAME_NOREPLACE);
}

static int move(struct folder_entry old, struct folder_entry new, int depth)
{
    struct stat status;

    if (fstatat(old.dir, old.name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (is_locked(&status))
        return move_folder(old, new, depth);
    if (rename_entry(old, new) == 0)
        return 0;
    return errno == EXDEV && S_ISDIR(status.st_mode) ? move_folder(old, new, depth) : -1;
}

/* On the way back, a name that cannot move holds up no other. */
static int move_all(int from, int to, int depth, bool is_going_back)
{
    AUTO_STRV struct strv names = {0};

    if (list_dir(from, "", &names) < 0)
        return -1;
    STRV_FOREACH (name, &names)
        if (move((struct folder_entry){from, name}, (struct folder_entry){to, name}, depth + 1) <
                0 &&
            !is_going_back)
            return -1;
    return 0;
}

/* Opens `old`, once `new` has the mode that it must get back. */
static int unlock(struct folder_entry old, int new, const struct stat *status)
{
    if (is_locked(status) &&
        (fsetxattr(new, COPY_UP_MODE_XATTR, &status->st_mode, sizeof status->st_mode, 0) < 0 ||
         fchmodat(old.dir, old.name, status->st_mode | S_IRWXU, 0) < 0))
        return -1;
    return open_beneath(old.dir, old.name, O_RDONLY | O_DIRECTORY, 0);
}

static int restore(int folder, const struct stat *status)
{
    futimens(folder, (struct timespec[]){status->st_atim, status->st_mtim});
    return fchmod(folder, status->st_mode);
}

static int pass_attributes(int old, int new, const struct stat *status)
{
    if (is_locked(status) &&
        (fchmod(old, status->st_mode) < 0 || fremovexattr(new, COPY_UP_MODE_XATTR) < 0))
        return -1;
    return restore(new, status);
}

/* The spare folder takes the name of the one at the top. */
static int remove_emptied(struct folder_entry old, struct folder_entry new, int depth)
{
    return depth ? unlinkat(old.dir, old.name, AT_REMOVEDIR)
                 : renameat(new.dir, new.name, old.dir, old.name);
}

static int move_folder(struct folder_entry old, struct folder_entry new, int depth)
{
    struct stat status;

    /* The mode stays as it is, but to set it brings the folder into the upper layer. */
    if (depth > COPY_UP_DEPTH_MAX || fstatat(old.dir, old.name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISDIR(status.st_mode) || fchmodat(old.dir, old.name, status.st_mode, 0) < 0 ||
        mkdirat(new.dir, new.name, S_IRWXU) < 0)
        return -1;

    AUTO_FD int to = open_beneath(new.dir, new.name, O_RDONLY | O_DIRECTORY, 0);
    AUTO_FD int from = to < 0 ? -1 : unlock(old, to, &status);
    if (from >= 0 && move_all(from, to, depth, false) == 0 &&
        pass_attributes(from, to, &status) == 0 && remove_emptied(old, new, depth) == 0)
        return 0;
    fchmod(to, S_IRWXU);
    fchmod(from, status.st_mode | S_IRWXU);
    move_all(to, from, depth, true);
    restore(from, &status);
    unlinkat(new.dir, new.name, AT_REMOVEDIR);
    return -1;
}

int copy_up_folder(const char *path, int number)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int dir = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct copy_up_name name = copy_up_name(number);
    struct folder_entry folder = {dir, path_name(path)}, spare = {dir, name.text};

    /* Only trying tells whether it was copied up already. */
    if (rename_entry(folder, spare) == 0)
        return rename_entry(spare, folder);
    return errno == EXDEV ? move_folder(folder, spare, 0) : -1;
}
