/* Changes of a file's mode, owner, times and length: done for the box, where it may write. */
#include "boundary/process/syscall_broker.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <sys/syscall.h>

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

enum attribute { MODE, OWNER, LENGTH, NANOSECONDS, MICROSECONDS, SECONDS };
enum { NONE = -1, NEVER_FOLLOWS = -2 };

/* Which argument is which. The value follows the path, or else the descriptor. */
static const struct attribute_call {
    int number;
    enum attribute attribute;
    int dir, path, flags;
} forms[] = {
    {SYS_fchmod, MODE, 0, NONE, NONE},
    {SYS_fchmodat, MODE, 0, 1, NONE},
    {SYS_fchmodat2, MODE, 0, 1, 3},
    {SYS_fchown, OWNER, 0, NONE, NONE},
    {SYS_fchownat, OWNER, 0, 1, 4},
    {SYS_truncate, LENGTH, NONE, 0, NONE},
    {SYS_utimensat, NANOSECONDS, 0, 1, 3},
#ifdef SYS_chmod
    {SYS_chmod, MODE, NONE, 0, NONE},
    {SYS_chown, OWNER, NONE, 0, NONE},
    {SYS_lchown, OWNER, NONE, 0, NEVER_FOLLOWS},
    {SYS_utime, SECONDS, NONE, 0, NONE},
    {SYS_utimes, MICROSECONDS, NONE, 0, NONE},
    {SYS_futimesat, MICROSECONDS, 0, 1, NONE},
#endif
};

static int open_target(struct brokered_call *brokered, const struct attribute_call *form)
{
    const __u64 *arguments = brokered->call->data.args;
    uint64_t address = form->path == NONE ? 0 : arguments[form->path];
    int flags = form->flags >= 0      ? (int)arguments[form->flags]
                : form->flags == NONE ? 0
                                      : AT_SYMLINK_NOFOLLOW;
    int dir = form->dir == NONE ? AT_FDCWD : (int)arguments[form->dir];
    AUTO_FREE char *path =
        address ? process_memory_read_text(&brokered->memory, address, PATH_MAX) : NULL;

    if (path ? !*path && !(flags & AT_EMPTY_PATH) : address || dir == AT_FDCWD) {
        errno = path ? ENOENT : EFAULT;
        return -1;
    }
    return brokered_open(brokered, dir, path ?: "", !(flags & AT_SYMLINK_NOFOLLOW));
}

/* A pipe, a socket or a file in memory has no place among the host's files. */
static bool may_change(const struct syscall_broker *broker, int fd, const struct stat *status)
{
    AUTO_FREE char *path = path_of_fd(fd);

    return status->st_uid == geteuid() &&
           (text_after(path, "pipe:") || text_after(path, "socket:") ||
            (text_after(path, "/memfd:") && !status->st_nlink) ||
            path_within_any(path, &broker->writable));
}

static int set_times(struct brokered_call *brokered, const struct attribute_call *form, int fd,
                     uint64_t address)
{
    struct timespec times[2] = {0};
    time_t seconds[2] = {0};

    if (address && !(form->attribute == SECONDS
                         ? process_memory_read(&brokered->memory, address, seconds, sizeof seconds)
                         : process_memory_read(&brokered->memory, address, times, sizeof times))) {
        errno = EFAULT;
        return -1;
    }
    for (size_t i = 0; address && i < COUNT(times); i++)
        if (form->attribute == SECONDS)
            times[i].tv_sec = seconds[i];
        else if (form->attribute == MICROSECONDS)
            times[i].tv_nsec = times[i].tv_nsec % 1000000 * 1000;
    return utimensat(AT_FDCWD, fd_path(fd).text, address ? times : NULL, 0);
}

static bool is_own_id(uint64_t given, unsigned has, unsigned own)
{
    return (unsigned)given == ~0U || (unsigned)given == has || (unsigned)given == own;
}

static int apply(struct brokered_call *brokered, const struct attribute_call *form, int fd,
                 const struct stat *status)
{
    const __u64 *value =
        brokered->call->data.args + 1 + (form->path == NONE ? form->dir : form->path);
    struct rlimit most;

    errno = EPERM; /* for all that the supervisor could do and the box could not */
    switch (form->attribute) {
    case MODE:
        if (geteuid() == 0 && !S_ISDIR(status->st_mode) && (*value & (S_ISUID | S_ISGID)))
            return -1;
        return chmod(fd_path(fd).text, (mode_t)*value);
    case OWNER:
        if (!is_own_id(value[0], status->st_uid, geteuid()) ||
            !is_own_id(value[1], status->st_gid, getegid()))
            return -1;
        return fchownat(fd, "", (uid_t)value[0], (gid_t)value[1], AT_EMPTY_PATH);
    case LENGTH:
        if (prlimit(brokered->memory.pid, RLIMIT_FSIZE, NULL, &most) < 0 || *value > most.rlim_cur)
            return -1;
        return truncate(fd_path(fd).text, (off_t)*value);
    default:
        return set_times(brokered, form, fd, *value);
    }
}

int change_attribute(struct brokered_call *brokered)
{
    for (const struct attribute_call *form = forms; form < forms + COUNT(forms); form++) {
        if (form->number != brokered->call->data.nr)
            continue;

        AUTO_FD int fd = open_target(brokered, form);
        struct stat status;
        if (fd < 0 || fstat(fd, &status) < 0)
            return -errno;
        if (!may_change(brokered->broker, fd, &status))
            return -EPERM;
        return apply(brokered, form, fd, &status) < 0 ? -errno : 0;
    }
    return -ENOSYS;
}
