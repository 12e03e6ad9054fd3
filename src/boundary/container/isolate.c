/*
 * The first process of a box, from clone to exec. It begins with every capability in a new user
 * namespace and drops them all, step by step. Security depends on the order: each step needs a
 * right that the next one takes away. If any fails, the process exits, and no command has been sent
 * to it yet.
 */
#include "boundary/container/isolate.h"

#include "boundary/container/mounts.h"
#include "boundary/container/nesting.h"
#include "box/system.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"
#include "lib/os/filter.h"

#include <sched.h>
#include <string.h>
#include <sys/prctl.h>

static int enter_namespaces(const struct container_spec *spec, int channel)
{
    struct message message;

    /* The cgroups come first: the new cgroup namespace has its root wherever this process is. */
    if (limit_set_enter(spec->limits) < 0 || (spec->is_nested && nesting_prepare(spec->limits) < 0))
        return -1;
    if (setsid() < 0 || unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0 ||
        sethostname(BOX_HOSTNAME, strlen(BOX_HOSTNAME)) < 0)
        return fail_errno("cannot make the box's namespaces");
    if (channel_receive(channel, &message, NULL) <= 0 || message.type != GUEST_MAPPED)
        return fail("the supervisor has exited");
    return 0;
}

static int enter_network(int channel)
{
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];
    struct message message;

    if (channel_receive(channel, &message, fds) <= 0 || message.type != GUEST_NAMESPACE)
        return fail("the supervisor has exited");
    return setns(*fds, CLONE_NEWNET) < 0 ? fail_errno("cannot enter the box's network") : 0;
}

/*
 * The filter refuses new user namespaces too; this holds even if it has a gap. A boundary's runtime
 * is allowed one, and uses it up. The sudo server needs one for each command that it runs.
 */
static int limit_nesting(const struct container_spec *spec)
{
    if (spec->is_nested)
        return nesting_allow();
    if (spec->serves_sudo)
        return 0;
    if (write_setting(AT_FDCWD, "/proc/sys/user/max_user_namespaces", spec->nests ? "1" : "0") < 0)
        return fail_errno("cannot forbid nested user namespaces");
    return 0;
}

/* In the box's own network namespace. Its root has no capability, and servers expect port 80. */
static int open_low_ports(const struct container_spec *spec)
{
    if (spec->mounts->has_sudo &&
        write_setting(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0") < 0)
        return fail_errno("cannot let the box listen on low ports");
    return 0;
}

static int drop_capabilities(void)
{
    return capabilities_drop() < 0 ? fail_errno("cannot drop the capabilities") : 0;
}

/*
 * Landlock forbids every mount. So a command that makes its own mounts is confined only by the
 * mount plan, whose flags it cannot undo.
 */
static int enforce_landlock(const struct container_spec *spec, struct landlock *rules)
{
    if (!spec->nests && !spec->is_nested)
        return landlock_enforce(rules);
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? fail_errno("cannot set no_new_privs") : 0;
}

static int load_filters(const struct container_spec *spec)
{
    /* Root owns what root's box writes to the host, so a set-user-ID file would give root. */
    if (spec->identity->from_root && mount_plan_writes_host(spec->mounts) &&
        filter_load(FILTER_NO_SETID) < 0)
        return -1;
    if (spec->limits->of[LIMIT_CPU].by == BY_AFFINITY && filter_load(FILTER_FIXED_CORES) < 0)
        return -1;
    if (spec->is_nested)
        return filter_load(FILTER_NESTED);
    if (spec->serves_sudo)
        return filter_load(FILTER_SUDO_SERVER);
    return filter_load(spec->nests ? FILTER_NESTING : FILTER_BOX);
}

static int build(const struct container_spec *spec, int channel)
{
    struct landlock rules;
    struct root_builder builder = {spec->mounts,    spec->identity,
                                   spec->workspace, limit_set_scratch_bytes(spec->limits),
                                   &rules,          spec->nests || spec->is_nested};
    bool has_terminal = terminal_is_used(spec->terminal);
    int handles[MESSAGE_FDS_MAX];

    if (enter_namespaces(spec, channel) < 0 || landlock_begin(&rules) < 0 ||
        streams_protect_input(spec->streams) < 0 || mounts_build(&builder) < 0 ||
        enter_network(channel) < 0 || limit_nesting(spec) < 0 || open_low_ports(spec) < 0)
        return -1;
    if (has_terminal && (handles[HANDLE_PTY] = terminal_make_pty(spec->terminal)) < 0)
        return -1;

    /* Another box may write here, and must not redirect this one with a link. */
    AUTO_FD int directory =
        open_beneath(builder.root, spec->directory + 1, O_PATH | O_DIRECTORY, 0);
    if (directory < 0 || fchdir(directory) < 0)
        return fail_errno("cannot enter %s in the box", spec->directory);
    if (streams_enter(spec->streams, &rules) < 0 || drop_capabilities() < 0 ||
        enforce_landlock(spec, &rules) < 0 || load_filters(spec) < 0)
        return -1;
    handles[HANDLE_ROOT] = builder.root;
    handles[HANDLE_SCRATCH] = builder.tmpfs;
    handles[HANDLE_PROC] = open("/proc", O_PATH | O_CLOEXEC);
    /* The death signal is set this late because a change of user clears it. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        channel_send(channel, &(struct message){.type = GUEST_READY}, handles,
                     HANDLE_PTY + has_terminal) < 0)
        return fail_errno("cannot reach the supervisor");
    return 0;
}

void isolate(const struct container_spec *spec, int channel)
{
    const char *const argv[] = {"motte-guest", spec->serves_sudo ? GUEST_SUDO_OPTION : NULL, NULL};

    if (build(spec, channel) == 0) {
        /* All but the streams and the channel closes at the exec, whoever opened it. */
        if (close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0 &&
            dup2(channel, GUEST_CHANNEL) >= 0 && fcntl(GUEST_CHANNEL, F_SETFD, 0) == 0)
            execve(GUEST_PATH, (char *const *)argv, (char *const *)argv + 2);
        (void)fail_errno("cannot start motte-guest");
    }
    guest_exit_with_error(channel);
}
