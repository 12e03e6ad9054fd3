#include "box/network.h"

#include "base/error.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Shares its parent's memory and descriptors, so it only makes system calls. */
static int make_namespace(void *argument)
{
    struct network *network = argument;
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    int control = unshare(CLONE_NEWNET) < 0 ? -1 : socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (control < 0 || ioctl(control, SIOCSIFFLAGS, &request) < 0 ||
        (network->fd = ioctl(control, SIOCGSKNS)) < 0)
        return errno;
    return 0;
}

/* The scheduler tends to queue a new process behind its parent. Only speed depends on this. */
static void send_elsewhere(pid_t pid)
{
    cpu_set_t cores;

    if (sched_getaffinity(0, sizeof cores, &cores) < 0)
        return;
    CPU_CLR((size_t)sched_getcpu(), &cores);
    sched_setaffinity(pid, sizeof cores, &cores);
}

int network_begin(struct network *network)
{
    network->fd = -1;
    network->maker = clone(make_namespace, network->stack + sizeof network->stack,
                           CLONE_VM | CLONE_FILES | SIGCHLD, network);
    if (network->maker < 0)
        return fail_errno("cannot make the box's network namespace");
    send_elsewhere(network->maker);
    return 0;
}

int network_enter(struct network *network)
{
    int status = 0;

    if (waitpid(network->maker, &status, 0) > 0 && network->fd >= 0 &&
        setns(network->fd, CLONE_NEWNET) == 0)
        return 0;
    if (status)
        errno = WEXITSTATUS(status);
    return fail_errno("cannot make the box's network namespace");
}
