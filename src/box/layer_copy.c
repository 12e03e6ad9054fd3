#include "box/layer_copy.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"
#include "state/space.h"
#include "workspace/mirror/copy.h"
#include "workspace/mirror/scan.h"
#include "workspace/own_rights.h"

#include <linux/limits.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/xattr.h>

enum { DEPTH_MAX = 1024, INDEXED_BYTES_MIN = 16 << 10 };

struct layer_copier {
    const struct layer_copy *copy;
    int64_t began_ns;
    json_t *linked; /* the name in the index of each file that has several names, by its inode */
};

/* An entry of the folder `from`, on its way to the folder `to`. */
struct layer_entry {
    int from, to;
    const char *name;
    struct stat status;
};

static int copy_attributes(int from, int to)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t length = flistxattr(from, names, sizeof names);

    for (char *name = names; name < names + length; name += strlen(name) + 1) {
        if (!text_after(name, "user.") && !text_after(name, "system.posix_acl_"))
            continue;

        ssize_t size = fgetxattr(from, name, value, sizeof value);
        if (size < 0 || fsetxattr(to, name, value, (size_t)size, 0) < 0)
            return -1;
    }
    return 0;
}

/* The owner comes first, since to change it clears a set-user-ID bit. */
static int copy_status(const struct layer_entry *entry)
{
    const struct stat *status = &entry->status;

    if ((status->st_uid != geteuid() && fchownat(entry->to, entry->name, status->st_uid,
                                                 status->st_gid, AT_SYMLINK_NOFOLLOW) < 0) ||
        (!S_ISLNK(status->st_mode) &&
         fchmodat(entry->to, entry->name, status->st_mode & ALLPERMS, 0) < 0))
        return -1;
    return utimensat(entry->to, entry->name, (struct timespec[]){status->st_atim, status->st_mtim},
                     AT_SYMLINK_NOFOLLOW);
}

/*
 * Whether any later change to the file will change its ctime. One in the same tick of the clock
 * would not, and nor would a write through a mapping that exists now, which a lease rules out.
 */
static bool is_settled(const struct layer_copier *copier, int file, const struct stat *status)
{
    return timespec_ns(status->st_ctim) < copier->began_ns &&
           fcntl(file, F_SETLEASE, F_RDLCK) == 0 && fcntl(file, F_SETLEASE, F_UNLCK) == 0;
}

static int copy_contents(const struct layer_entry *entry, int from)
{
    AUTO_FD int to = open_beneath(entry->to, entry->name, O_WRONLY | O_CREAT | O_EXCL, 0600);

    if (to < 0 || !space_has_room(to, (uint64_t)entry->status.st_blocks * S_BLKSIZE) ||
        copy_data(from, to, &entry->status) < 0 || copy_attributes(from, to) < 0)
        return -1;
    return copy_status(entry);
}

static int copy_file(struct layer_copier *copier, const struct layer_entry *entry)
{
    const struct layer_copy *copy = copier->copy;
    const struct stat *status = &entry->status;
    AUTO_FREE char *inode = xformat("%jx", (uintmax_t)status->st_ino);
    const char *first = json_word(copier->linked, inode);

    if (*first)
        return linkat(copy->index, first, entry->to, entry->name, 0);

    AUTO_FD int from = open_beneath(entry->from, entry->name, O_RDONLY | O_NONBLOCK, 0);
    if (from < 0)
        return -1;
    if (copy->index < 0 || (status->st_size < INDEXED_BYTES_MIN && status->st_nlink == 1))
        return copy_contents(entry, from);

    bool may_reuse = is_settled(copier, from, status);
    AUTO_FREE char *key = may_reuse
                              ? xformat("%s-%jx", inode, (uintmax_t)timespec_ns(status->st_ctim))
                              : xstrdup(inode);
    if (!(may_reuse && linkat(copy->earlier_index, key, entry->to, entry->name, 0) == 0) &&
        copy_contents(entry, from) < 0)
        return -1;
    if (status->st_nlink > 1)
        json_object_set_new(copier->linked, inode, json_string(key));
    return linkat(entry->to, entry->name, copy->index, key, 0);
}

static int copy_other(const struct layer_entry *entry)
{
    mode_t mode = entry->status.st_mode;
    AUTO_FREE char *target = S_ISLNK(mode) ? read_link(entry->from, entry->name) : NULL;

    if (S_ISLNK(mode) ? !target || symlinkat(target, entry->to, entry->name) < 0
                      : mknodat(entry->to, entry->name, mode & S_IFMT, 0) < 0)
        return -1;
    return copy_status(entry);
}

static int copy_entries(struct layer_copier *copier, int from, int to, int depth);

/* A folder hides what lies beneath it if it says so, or if it takes the place of something else. */
static int copy_folder(struct layer_copier *copier, const struct layer_entry *entry, int depth)
{
    AUTO_FD int from = open_beneath(entry->from, entry->name, O_RDONLY | O_DIRECTORY, 0);
    struct stat old;
    char opaque = 0;
    bool exists = fstatat(entry->to, entry->name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    bool hides = exists && (!S_ISDIR(old.st_mode) ||
                            (fgetxattr(from, OPAQUE_XATTR, &opaque, 1) == 1 && opaque == 'y'));

    if (from < 0 || (hides && remove_tree(entry->to, entry->name) < 0) ||
        (exists && !hides ? fchmodat(entry->to, entry->name, S_IRWXU, 0)
                          : mkdirat(entry->to, entry->name, S_IRWXU)) < 0)
        return fail_errno("%s", entry->name);

    AUTO_FD int to = open_beneath(entry->to, entry->name, O_RDONLY | O_DIRECTORY, 0);
    if (copy_entries(copier, from, to, depth + 1) < 0)
        return -1;
    if (copy_attributes(from, to) < 0 || (hides && fsetxattr(to, OPAQUE_XATTR, "y", 1, 0) < 0) ||
        copy_status(entry) < 0)
        return fail_errno("%s", entry->name);
    return 0;
}

static int copy_entry(struct layer_copier *copier, const struct layer_entry *entry, int depth)
{
    mode_t mode = entry->status.st_mode;

    if (S_ISDIR(mode))
        return copy_folder(copier, entry, depth);
    if (remove_tree(entry->to, entry->name) < 0 ||
        (!S_ISREG(mode) ? copy_other(entry)
         : copier->copy->how == COPY_CONTENTS
             ? copy_file(copier, entry)
             : linkat(entry->from, entry->name, entry->to, entry->name, 0)) < 0)
        return fail_errno("%s", entry->name);
    return 0;
}

static int copy_entries(struct layer_copier *copier, int from, int to, int depth)
{
    AUTO_STRV struct strv names = {0};

    if (depth > DEPTH_MAX)
        return fail("they have folders more than %d levels deep", DEPTH_MAX);
    if (to < 0 || list_dir(from, "", &names) < 0)
        return fail_errno("a folder");
    STRV_FOREACH (name, &names) {
        struct layer_entry entry = {from, to, name};

        if (fstatat(from, name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0)
            return fail_errno("%s", name);
        if (copy_entry(copier, &entry, depth) < 0)
            return -1;
    }
    return 0;
}

static int copy_confined(void *context)
{
    enum { CHANGE = LANDLOCK_READ | LANDLOCK_WRITE | LANDLOCK_WHITEOUT };
    const struct layer_copy *copy = context;
    json_auto_t *linked = json_object();
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) /* two for each level */
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGIO, SIG_IGN); /* for a lease that is broken */
    /* Landlock lets a file be linked only from where it could be changed too. */
    if (take_rights_over_own_files() < 0 ||
        confine_self(
            PROFILE_LAYER_COPIER,
            PATH_RULES({copy->how == COPY_CONTENTS ? LANDLOCK_READ : CHANGE, .fd = &copy->from},
                       {CHANGE, .fd = &copy->to},
                       {CHANGE, .fd = copy->index < 0 ? NULL : &copy->index},
                       {CHANGE, .fd = copy->earlier_index < 0 ? NULL : &copy->earlier_index})) < 0)
        return -1;
    return copy_entries(&(struct layer_copier){copy, clock_file_ns(), linked}, copy->from, copy->to,
                        0);
}

int layer_copy(const struct layer_copy *copy)
{
    if (copy->from < 0 || copy->to < 0)
        return fail_errno("cannot copy the box's files");
    if (spawn_call(&(struct spawn){
            .function = copy_confined,
            .name = "motte-copier",
            .context = (void *)copy,
            .keep = FDS(copy->from, copy->to, copy->index, copy->earlier_index)}) < 0)
        return fail_context("cannot copy the box's files");
    return 0;
}
