/*
 * motte-microvm-init is process 1 of the guest. It does all that no run has a say in, confines
 * itself as the command is to be, and waits for a message from the guest agent. The snapshot is
 * taken then. What takes privilege after a restore is left to the guest agent, which shares its
 * root. Process 1 then is the mux's server.
 */
#include "guest/microvm/init.h"
#include "guest/mux/server.h"
#include "guest/sudo/server.h"
#include "guest/user.h"
#include "lib/base/error.h"
#include "lib/os/channel.h"
#include "lib/os/filter.h"
#include "lib/os/mount_table.h"
#include "lib/os/spawn.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/vfs.h>

static int agent_port = -1; /* the guest agent's port */
static int to_agent = -1;   /* a channel, which stays open only if the guest is contained */

/* Not sync(), which would also write out the scratch space that is about to be discarded. */
static void flush_shares(void)
{
    AUTO_STRV struct strv points = {0}, devices = {0}, flushed = {0};
    int result = mount_table_read(AT_FDCWD, "/proc/self/mountinfo", "9p", &points, &devices);

    for (size_t i = 0; i < points.count && result == 0; i++) {
        if (strv_has(&flushed, devices.items[i]))
            continue;

        AUTO_FD int fd = open(points.items[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        struct statfs system;
        result = fstatfs(fd, &system) < 0 || system.f_type != V9FS_MAGIC ? -1 : syncfs(fd);
        strv_add(&flushed, devices.items[i]);
    }
    if (result < 0) /* one is covered, or cannot be read */
        sync();
}

static void flush_and_report(void)
{
    flush_shares();
    limits_report(agent_port);
}

/* The container's own seccomp filter, except that it still allows namespaces: see below. */
static int confine(int agent)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno("cannot set no_new_privs in the guest");

    AUTO_FD int listener =
        filter_load(FILTER_NESTED) < 0 ? -1 : filter_load_watched(FILTER_WATCH_EXEC);
    if (listener < 0)
        return -1;
    if (channel_send(agent, &(struct message){0}, &listener, 1) < 0)
        return fail_errno("cannot reach the guest agent");
    return 0;
}

/* No filter can be taken off, so the one against namespaces waits until the run is known. */
static int restrict_nesting(int agent)
{
    struct agent_config config;

    if (read(agent, &config, sizeof config) != sizeof config || disk_receive(agent) < 0)
        return fail("the guest agent has exited");

    if (config.is_contained)
        to_agent = fcntl(agent, F_DUPFD_CLOEXEC, 0);

    enum filter confinement = config.may_nest ? FILTER_NESTED : FILTER_NO_NESTING;
    if (config.has_root &&
        (sudo_server_start(&(struct sudo_server){true, confinement, FILTER_NESTED}) < 0 ||
         become_box_user(config.uid, config.gid) < 0))
        return -1;
    return config.may_nest ? 0 : filter_load(confinement);
}

static int run_agent(void *context)
{
    const int *fds = context;

    close(fds[2]);
    agent_main(agent_port, fds[0], fds[1]);
}

static int start_agent(int mux)
{
    AUTO_FD int near = -1, far = -1;

    if (channel_pair(&near, &far) < 0 || spawn(&(struct spawn){.function = run_agent,
                                                               .clone_flags = CLONE_FS,
                                                               .context = (int[]){mux, far, near},
                                                               .keeps_all = true,
                                                               .outlives_parent = true},
                                               NULL) < 0)
        return fail_errno("cannot start the guest agent");
    disk_release();
    return limits_prepare() < 0 || confine(near) < 0 ? -1 : restrict_nesting(near);
}

static void serve(int mux)
{
    if (to_agent >= 0)
        sessions_serve(mux, to_agent, flush_and_report);
    else
        mux_serve_as_init(mux, mux, flush_and_report);
}

static int boot(void *context __attribute__((unused)))
{
    /* What is wrong with a later module can still be reported through the port. */
    bool has_drivers = boot_drivers() == 0;
    int mux = boot_port(PORT_MUX);

    agent_port = boot_port(PORT_AGENT);
    if (has_drivers && mux >= 0 && network_prepare() == 0 && disk_prepare() == 0 &&
        root_prepare() == 0 && start_agent(mux) == 0)
        serve(mux);
    else
        agent_send_status(agent_port, -1);
    sleep(1); /* so that the last message gets out */
    return -1;
}

/*
 * To the kernel the jobs of its own first process are orphans, which Ctrl-Z does not stop. So the
 * work goes to the first process of a namespace.
 */
int main(void)
{
    if (getpid() == 1)
        spawn_run(
            &(struct spawn){.function = boot, .clone_flags = CLONE_NEWPID, .keeps_all = true});
    return EXIT_ERROR; /* the kernel panics, and QEMU ends */
}
