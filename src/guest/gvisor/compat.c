/*
 * Preloaded into the workload where gVisor is old enough, as Debian 12's is, to refuse calls that
 * `ls -l` and password prompts make. It guards nothing. It needs only what every glibc has, so
 * that an image's own will do.
 */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int statx(int dir, const char *path, int flags, unsigned mask, struct statx *status)
{
    return (int)syscall(SYS_statx, dir, path, flags & ~AT_NO_AUTOMOUNT, mask, status);
}

/* With 64-bit offsets the headers name this fstatat64. */
int fstatat(int dir, const char *path, struct stat *status, int flags)
{
    return (int)syscall(SYS_newfstatat, dir, path, status, flags & ~AT_NO_AUTOMOUNT);
}

int plain_fstatat(int dir, const char *path, struct stat *status, int flags) __asm__("fstatat")
    __attribute__((alias("fstatat64"), nothrow, leaf, nonnull(2, 3)));

/* Output is never waiting there, and what was typed ahead is kept. */
int tcsetattr(int fd, int when __attribute__((unused)), const struct termios *modes)
{
    return (int)syscall(SYS_ioctl, fd, TCSETS, modes);
}

int tcdrain(int fd)
{
    struct termios modes;

    return (int)syscall(SYS_ioctl, fd, TCGETS, &modes);
}

int tcflush(int fd, int queue __attribute__((unused)))
{
    return tcdrain(fd);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* AddressSanitizer would refuse to start behind another library. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
