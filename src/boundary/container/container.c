#include "boundary/container/container.h"

#include "boundary/container/isolate.h"
#include "boundary/container/mounts.h"
#include "boundary/container/network.h"
#include "boundary/container/refusal.h"
#include "box/scratch.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"

#include <linux/sched.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

static int add_remedy(void)
{
    int reason = errno;
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
    AUTO_FREE char *remedy = refusal_remedy(root, reason);

    errno = reason;
    return remedy ? fail("%s; %s", error_text(), remedy) : -1;
}

static int open_namespace(const struct container *container, const char *kind)
{
    AUTO_FREE char *path = xformat("/proc/%d/ns/%s", container->pid, kind);

    return open(path, O_RDONLY | O_CLOEXEC);
}

int container_start(struct container *container, const struct container_spec *spec)
{
    AUTO_FD int far_end = -1;

    if (spec->identity->from_root && mounts_open(spec->mounts, spec->identity) < 0)
        return errno == ENOSPC ? -1 : add_remedy();
    if (channel_pair(&container->channel, &far_end) < 0)
        return fail_errno("cannot make a channel to the box");

    /* The other namespaces are slow to make, so the child does that in its own time. */
    pid_t pid = cgroup_fork(&spec->limits->cgroup, CLONE_NEWUSER | CLONE_NEWPID, &container->pidfd);
    if (pid == 0) {
        fd_close(&container->channel);
        isolate(spec, far_end);
    }
    if (pid < 0) {
        (void)fail_errno("cannot make the box's namespaces");
        return add_remedy();
    }
    container->pid = pid;
    if (identity_map(spec->identity, pid) < 0)
        return add_remedy();
    /* Before the init changes its user, after which this would take the right to trace it. */
    if ((container->users = open_namespace(container, "user")) < 0)
        return fail_errno("cannot open the box's user namespace");
    if (scratch_create(spec->mounts, spec->identity) < 0) /* while the child makes its namespaces */
        return -1;
    /* If the init has failed, it has sent the reason. */
    channel_send_value(container->channel, GUEST_MAPPED, 0);
    return 0;
}

int container_add_network(struct container *container, struct listeners *listeners)
{
    AUTO_FD int users = take_fd(&container->users), network = network_make(users, listeners);

    if (network < 0)
        return add_remedy();
    channel_send(container->channel, &(struct message){.type = GUEST_NAMESPACE}, &network, 1);
    return 0;
}

int container_await(struct container *container)
{
    struct message message;

    if (channel_receive(container->channel, &message, container->handles) <= 0)
        return fail("the box's first process died during setup");
    if (message.type == GUEST_READY) {
        container->mounts = open_namespace(container, "mnt"); /* only speed depends on this */
        return 0;
    }
    errno = message.value;
    (void)fail("%s", message.text);
    return errno == ENOSPC ? -1 : add_remedy();
}

static int write_start_file(struct guest_start start, char *const argv[], char *const env[])
{
    while (argv[start.words])
        start.words++;
    if (start.is_launcher) /* its runtime keeps memory or a disk in a file, and sets this inside */
        start.file_size = 0;
    return strings_file(&start, sizeof start, argv, env);
}

int container_exec(const struct container *container, struct guest_start start, char *const argv[],
                   char *const env[])
{
    AUTO_FD int request = write_start_file(start, argv, env);

    if (request < 0 ||
        (channel_send(container->channel,
                      &(struct message){GUEST_START, start.is_launcher, start.is_nested}, &request,
                      1) < 0 &&
         errno != EPIPE && errno != ECONNRESET)) /* then the init's own error is waiting */
        return fail_errno("cannot send the command to the box");
    return 0;
}

int container_start_exec_server(const struct container *container, struct guest_start start,
                                char *const argv[], char *const env[], int transport)
{
    AUTO_FD int request = write_start_file(start, argv, env);

    if (request < 0 ||
        channel_send(container->channel, &(struct message){.type = GUEST_EXEC_SERVER},
                     (int[]){transport, request}, 2) < 0)
        return fail_errno("cannot start an exec server in the box");
    return 0;
}

void container_stop(struct container *container, struct rusage *used)
{
    if (container->pid <= 0)
        return;
    pidfd_send_signal(container->pidfd, SIGKILL, NULL, 0);
    wait4(container->pid, NULL, 0, used);
    container->pid = 0;
}

void container_close(struct container *container)
{
    container_stop(container, NULL);
    fd_close(&container->pidfd);
    fd_close(&container->users);
    fd_close(&container->mounts);
    fd_close(&container->channel);
    for (size_t i = 0; i < COUNT(container->handles); i++)
        fd_close(&container->handles[i]);
}

json_t *container_describe(void)
{
    return json_pack("{ss s[sssssss] sb si}", "boundary", "container", "namespaces", "user",
                     "mount", "pid", "network", "ipc", "uts", "cgroup", "seccomp", true, "landlock",
                     landlock_abi());
}
