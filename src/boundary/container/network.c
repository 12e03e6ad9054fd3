#include "boundary/container/network.h"

#include "lib/os/spawn.h"
#include "lib/proto/init.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* `place` is a descriptor that the parent has reserved. It becomes that of the new namespace. */
static int make_namespace(int place, struct listeners *listeners, int channel)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    AUTO_FD int control =
        unshare(CLONE_NEWNET) < 0 ? -1 : socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    AUTO_FD int namespace = control < 0 ? -1 : ioctl(control, SIOCGSKNS);

    if (namespace < 0 || ioctl(control, SIOCSIFFLAGS, &request) < 0 ||
        listeners_open(listeners) < 0)
        return -1;
    for (size_t i = 0; i < listeners->count; i++)
        if (channel_send(channel, &(struct message){.type = GUEST_LISTENER},
                         &listeners->items[i].fd, 1) < 0)
            return -1;
    return dup3(namespace, place, O_CLOEXEC);
}

/* The scheduler tends to queue a new process behind its parent. Only speed depends on this. */
static void move_to_other_core(pid_t pid)
{
    cpu_set_t cores;

    if (sched_getaffinity(0, sizeof cores, &cores) < 0)
        return;
    CPU_CLR((size_t)sched_getcpu(), &cores);
    sched_setaffinity(pid, sizeof cores, &cores);
}

struct namespace_job {
    int place, channel;
    struct listeners *listeners;
};

static int namespace_main(void *context)
{
    const struct namespace_job *job = context;

    return make_namespace(job->place, job->listeners, job->channel) < 0 ? errno : 0;
}

int network_begin(struct network *network, struct listeners *listeners, int channel)
{
    network->fd = fcntl(channel, F_DUPFD_CLOEXEC, 0);
    network->pid =
        network->fd < 0
            ? -1
            : spawn(&(struct spawn){.function = namespace_main,
                                    .clone_flags = CLONE_FILES,
                                    .context =
                                        &(struct namespace_job){network->fd, channel, listeners},
                                    .keeps_all = true,
                                    .outlives_parent = true},
                    NULL);
    if (network->pid < 0)
        return fail_errno("cannot make the box's network namespace");
    move_to_other_core(network->pid);
    return 0;
}

int network_enter(const struct network *network)
{
    int status = 0;

    if (waitpid(network->pid, &status, 0) > 0 && !status && setns(network->fd, CLONE_NEWNET) == 0)
        return 0;
    if (status)
        errno = WEXITSTATUS(status);
    return fail_errno("cannot make the box's network namespace");
}
