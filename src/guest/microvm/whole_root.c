/*
 * Preloaded into QEMU for a box with root, whose guest gets the container's whole root over 9p.
 *
 * The container's files are shown as root's, so that they belong to the guest's real root.
 *
 * A Landlock rule for / covers /proc too, where the guest's root would find QEMU's own memory. So
 * QEMU is not dumpable, which makes the kernel refuse that file, and it serves nothing of /proc.
 * 9p opens each part of a path beneath a descriptor, and QEMU opens its own files by whole paths.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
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

/* With 64-bit offsets the headers name these fstatat64, fstat64 and openat64. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int fstatat(int dir, const char *path, struct stat *status, int flags)
{
    return show_as_roots(syscall(SYS_newfstatat, dir, path, status, flags), status);
}

int fstat(int fd, struct stat *status)
{
    return show_as_roots(syscall(SYS_fstat, fd, status), status);
}

int open_for_guest(int dir, const char *path, int flags, ...) __asm__("openat64");
int open_for_guest(int dir, const char *path, int flags, ...)
{
    struct statfs system;
    va_list rest;

    va_start(rest, flags);
    int fd = (int)syscall(SYS_openat, dir, path, flags, flags & O_CREAT ? va_arg(rest, mode_t) : 0);
    va_end(rest);
    if (fd < 0 || dir == AT_FDCWD ||
        (fstatfs(fd, &system) == 0 && system.f_type != PROC_SUPER_MAGIC))
        return fd;
    close(fd);
    errno = EACCES;
    return -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
