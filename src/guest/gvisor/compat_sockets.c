/*
 * The same gVisor lets read and write fail with EAGAIN on a TCP socket that should block. Its recv
 * and send do wait, and on a socket that should not block they fail alike.
 */
#include <errno.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Under other names in C, where the headers have their own inline forms of some. */
ssize_t libc_read(int fd, void *data, size_t length) __asm__("__read");
ssize_t libc_write(int fd, const void *data, size_t length) __asm__("__write");
ssize_t compat_read(int fd, void *data, size_t length) __asm__("read");
ssize_t compat_checked_read(int fd, void *data, size_t length, size_t room) __asm__("__read_chk");
ssize_t compat_write(int fd, const void *data, size_t length) __asm__("write");
ssize_t compat_readv(int fd, const struct iovec *parts, int count) __asm__("readv");
ssize_t compat_writev(int fd, const struct iovec *parts, int count) __asm__("writev");

static bool did_not_wait(ssize_t result)
{
    return result < 0 && errno == EAGAIN;
}

static ssize_t second_try(ssize_t result)
{
    if (result < 0 && errno == ENOTSOCK)
        errno = EAGAIN;
    return result;
}

ssize_t compat_read(int fd, void *data, size_t length)
{
    ssize_t got = libc_read(fd, data, length);

    return did_not_wait(got) ? second_try(recv(fd, data, length, 0)) : got;
}

ssize_t compat_checked_read(int fd, void *data, size_t length, size_t room)
{
    if (length > room)
        __builtin_abort();
    return compat_read(fd, data, length);
}

ssize_t compat_write(int fd, const void *data, size_t length)
{
    ssize_t wrote = libc_write(fd, data, length);

    return did_not_wait(wrote) ? second_try(send(fd, data, length, 0)) : wrote;
}

static struct msghdr message_of(const struct iovec *parts, int count)
{
    return (struct msghdr){.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count};
}

ssize_t compat_readv(int fd, const struct iovec *parts, int count)
{
    struct msghdr message = message_of(parts, count);
    ssize_t got = syscall(SYS_readv, fd, parts, count);

    return did_not_wait(got) ? second_try(recvmsg(fd, &message, 0)) : got;
}

ssize_t compat_writev(int fd, const struct iovec *parts, int count)
{
    struct msghdr message = message_of(parts, count);
    ssize_t wrote = syscall(SYS_writev, fd, parts, count);

    return did_not_wait(wrote) ? second_try(sendmsg(fd, &message, 0)) : wrote;
}
