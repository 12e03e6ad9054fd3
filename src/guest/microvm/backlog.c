/*
 * Preloaded into QEMU. Its user network listens on a published port with a backlog of 1, so of the
 * clients that connect at once most would wait for seconds, until their kernels try again.
 */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int listen(int fd, int n __attribute__((unused)))
{
    return (int)syscall(SYS_listen, fd, SOMAXCONN);
}
