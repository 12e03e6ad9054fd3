/*
 * Preloaded into QEMU for a box with root, whose guest gets the container's whole root over 9p.
 *
 * The container's files are shown as root's, so that they belong to the guest's real root.
 *
 * A Landlock rule for / covers /proc too, where the guest's root would find QEMU's own memory. So
 * QEMU is not dumpable, which makes the kernel refuse that file, and it serves nothing of /proc.
 * 9p opens each part of a path beneath a descriptor, and QEMU opens its own files by whole paths.
 */
#include "lib/base/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

static uid_t own_uid;
static gid_t own_gid;

__attribute__((constructor)) static void begin(void)
{
    own_uid = getuid();
    own_gid = getgid();
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        _exit(1);
}

static int show_as_roots(long result, struct stat *status)
{
    if (result == 0 && status->st_uid == own_uid)
        status->st_uid = 0;
    if (result == 0 && status->st_gid == own_gid)
        status->st_gid = 0;
    return (int)result;
}

int stat_at_for_guest(int dir, const char *path, struct stat *status,
                      int flags) __asm__("fstatat64");
int stat_for_guest(int fd, struct stat *status) __asm__("fstat64");
int open_for_guest(int dir, const char *path, int flags, ...) __asm__("openat64");

int stat_at_for_guest(int dir, const char *path, struct stat *status, int flags)
{
    return show_as_roots(syscall(SYS_newfstatat, dir, path, status, flags), status);
}

/*
 * QEMU refuses to open a socket or a FIFO, even by O_PATH to set the mode of a new one. So none
 * could be made in /run. An O_PATH descriptor reads and writes nothing.
 */
int stat_for_guest(int fd, struct stat *status)
{
    long result = syscall(SYS_fstat, fd, status);

    if (result == 0 && (S_ISSOCK(status->st_mode) || S_ISFIFO(status->st_mode)) &&
        (fcntl(fd, F_GETFL) & O_PATH))
        status->st_mode = S_IFREG | (status->st_mode & ALLPERMS);
    return show_as_roots(result, status);
}

/*
 * To write its cache back, the guest opens a new file a second time, whatever mode it gave it. That
 * mode is lifted for a moment, but only on the root's own mount, which is the box's alone.
 */
static int open_despite_mode(int dir, const char *path, int flags)
{
    AUTO_FD int file = (int)syscall(SYS_openat, dir, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statx own, root;
    char name[32];
    int fd = -1;

    snprintf(name, sizeof name, "/proc/self/fd/%d", file);
    if (statx(file, "", AT_EMPTY_PATH, STATX_TYPE | STATX_MODE | STATX_MNT_ID, &own) == 0 &&
        statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &root) == 0 && own.stx_mnt_id == root.stx_mnt_id &&
        S_ISREG(own.stx_mode) && chmod(name, own.stx_mode | S_IRUSR | S_IWUSR) == 0) {
        fd = open(name, flags & ~(O_NOFOLLOW | O_CREAT), 0);
        chmod(name, own.stx_mode);
    }
    errno = EACCES;
    return fd;
}

int open_for_guest(int dir, const char *path, int flags, ...)
{
    struct statfs system;
    va_list rest;

    va_start(rest, flags);
    int fd = (int)syscall(SYS_openat, dir, path, flags, flags & O_CREAT ? va_arg(rest, mode_t) : 0);
    va_end(rest);
    if (fd < 0 && errno == EACCES && dir != AT_FDCWD)
        return open_despite_mode(dir, path, flags);
    if (fd < 0 || dir == AT_FDCWD ||
        (fstatfs(fd, &system) == 0 && system.f_type != PROC_SUPER_MAGIC))
        return fd;
    close(fd);
    errno = EACCES;
    return -1;
}
