#include "boundary/container/network.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/spawn.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

struct network_job {
    int owner;
    struct listeners *listeners;
    int made, reason;
};

static int make_namespace(const struct network_job *job)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};

    if (setns(job->owner, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNET) < 0)
        return -1;

    AUTO_FD int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (control < 0 || ioctl(control, SIOCSIFFLAGS, &request) < 0 ||
        listeners_open(job->listeners) < 0)
        return -1;
    return ioctl(control, SIOCGSKNS);
}

/* No process can leave a user namespace, so a child enters it, and opens its parent's sockets. */
static int network_main(void *context)
{
    struct network_job *job = context;

    job->made = make_namespace(job);
    job->reason = errno;
    return 0;
}

int network_make(int owner, struct listeners *listeners)
{
    struct network_job job = {owner, listeners, -1, EINTR};

    if (spawn_run(&(struct spawn){.function = network_main,
                                  .context = &job,
                                  .shares_memory = true,
                                  .clone_flags = CLONE_FILES,
                                  .keeps_all = true,
                                  .signals = SIGNALS_BLOCKED}) >= 0)
        errno = job.reason;
    return job.made < 0 ? fail_errno("cannot make the box's network namespace") : job.made;
}
