/*
 * New ptys. The box may open /dev/ptmx, but nothing in /dev/pts, where the user's own terminals
 * are. So when it asks a master for its other end, as openpty(3) does, the syscall broker fetches
 * that.
 */
#include "boundary/process/syscall_broker.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum { STATUS_MAX = 64 << 10 };

static pid_t process_of(pid_t thread)
{
    AUTO_FREE char *path = xformat("/proc/%d/status", thread), *status = NULL;
    const char *label =
        read_file(AT_FDCWD, path, STATUS_MAX, &status, NULL) < 0 ? NULL : strstr(status, "\nTgid:");

    return label ? (pid_t)strtol(label + strlen("\nTgid:"), NULL, 10) : thread;
}

int open_pty_peer(struct brokered_call *brokered)
{
    const struct syscall *call = brokered->call;
    int flags = (int)call->data.args[2];
    AUTO_FD int caller = pidfd_open(process_of(call->thread), 0);
    AUTO_FD int master = caller < 0 ? -1 : pidfd_getfd(caller, (int)call->data.args[0], 0);
    struct stat status;

    /* Had the caller died, its number might be another's by now. */
    if (master < 0 || ioctl(brokered->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0 ||
        fstat(master, &status) < 0)
        return -errno;
    if (!S_ISCHR(status.st_mode) || status.st_rdev != makedev(5, 2))
        return -ENOTTY;

    AUTO_FD int peer =
        ioctl(master, TIOCGPTPEER, (flags & (O_ACCMODE | O_NONBLOCK)) | O_NOCTTY | O_CLOEXEC);
    struct seccomp_notif_addfd addfd = {call->id, 0, (unsigned)peer, 0, flags & O_CLOEXEC};
    int given = peer < 0 ? -1 : ioctl(brokered->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addfd);
    return given < 0 ? -errno : given;
}
