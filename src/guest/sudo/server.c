/*
 * A box has one user on the host, who owns all of its files. To become another user is to enter a
 * new user namespace in which that one user has another number. getuid and stat then agree, and the
 * kernel allows exactly what it allowed before.
 *
 * Whoever makes a user namespace has every capability in it, and could read any file of that user.
 * So the box's programs cannot make one. The server can, and they cannot trace it, since it is not
 * dumpable. Its child reads only two numbers from the caller until it has dropped the capabilities
 * and loaded the box's filter.
 */
#include "guest/sudo/server.h"

#include "guest/command.h"
#include "guest/mux/server.h"
#include "guest/sudo/protocol.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/mux/connections.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>

enum { OWN_FD = 3, ROOT_FD };
enum { RETRY_US = 10000, NAMESPACE_OWNER = 65534 };

struct mapping {
    uid_t uid;
    gid_t gid;
};

/* Runs outside the new namespace, as its owner or as real root. */
static int write_maps(void *context)
{
    const struct mapping *to = context;
    AUTO_FREE char *path = xformat("/proc/%d", getppid());
    AUTO_FREE char *users = xformat("%u %u 1", to->uid, geteuid());
    AUTO_FREE char *groups = xformat("%u %u 1", to->gid, getegid());
    AUTO_FD int process = open(path, O_PATH | O_CLOEXEC);

    if (read(OWN_FD, &(char){0}, 1) != 1)
        return -1;
    (void)write_setting(process, "setgroups", "deny"); /* gVisor has no such file */
    return write_setting(process, "uid_map", users) < 0 ? -1
                                                        : write_setting(process, "gid_map", groups);
}

/* An exec gives root what is in its bounding set. */
static int keep_only_override(void)
{
    for (unsigned long capability = 0;
         capability == CAP_DAC_OVERRIDE || prctl(PR_CAPBSET_DROP, capability) == 0;)
        capability++;
    return errno == EINVAL ? capabilities_keep(1U << CAP_DAC_OVERRIDE) : -1;
}

static int enter_namespace(const struct sudo_server *server, struct mapping to)
{
    AUTO_FD int near = -1, far = -1;
    pid_t mapper = channel_pair(&near, &far) < 0
                       ? -1
                       : spawn(&(struct spawn){.function = write_maps,
                                               .context = &to,
                                               .fds = FDS(0, 1, 2, [OWN_FD] = far)},
                               NULL);

    if (mapper < 0)
        return fail(NO_ROOM_FOR_PROCESS);
    /* gVisor lets a namespace's owner trace all that is in it, so that must not be its root. */
    if ((server->is_real_root && seteuid(NAMESPACE_OWNER) < 0) || unshare(CLONE_NEWUSER) < 0)
        return fail_errno("cannot make a user namespace");
    if ((server->is_real_root                 ? capabilities_clear()
         : server->overrides_modes && !to.uid ? keep_only_override()
                                              : capabilities_drop()) < 0)
        return fail_errno("cannot drop the capabilities");
    if (filter_load(server->confinement) < 0)
        return -1;
    /* Only now may it be traced. Its maps are root's to open for as long as it is not dumpable. */
    if (prctl(PR_SET_DUMPABLE, !server->is_real_root) < 0 || write_all(near, "", 1) < 0 ||
        spawn_wait(mapper) != 0 || seteuid(to.uid) < 0)
        return fail("cannot become user %u and group %u", to.uid, to.gid);
    return 0;
}

static int become_user(const struct sudo_server *server, struct mapping to)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno("cannot set no_new_privs");
    if ((server->is_real_root && !to.uid && !to.gid ? filter_load(server->real_confinement)
                                                    : enter_namespace(server, to)) < 0)
        return -1;
    return filter_load(FILTER_ONE_OWNER);
}

/* The search includes the system's folders even if the command's own PATH does not. */
static int become_command(const struct exec_request *request)
{
    static char *none[] = {NULL};
    char **env = request->env.items ?: none;

    if (command_limit(request->head.processes, request->head.file_size) < 0)
        return -1;
    if (chdir(request->directory) < 0)
        return fail_errno("cannot enter %s", request->directory);
    environ = env;

    AUTO_FREE char *path = xformat("PATH=%s:" SUDO_SYSTEM_PATH, getenv("PATH") ?: SUDO_SYSTEM_PATH);
    environ = (char *[]){path, NULL};
    prctl(PR_SET_DUMPABLE, 1); /* or the record could not have its arguments */
    execvpe(*request->argv.items, request->argv.items, env);
    mux_server_decline(errno);
}

/* With no `server`, this process is root already. */
static int serve_call(void *server)
{
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];
    struct message call;

    signal(SIGCHLD, SIG_DFL);
    if (channel_receive(OWN_FD, &call, fds) <= 0 || fds[SUDO_TRANSPORT] < 0)
        return -1;
    close(OWN_FD);
    if (server && become_user(server, (struct mapping){(uid_t)call.value, (gid_t)call.extra}) < 0) {
        connection_refuse(fds[SUDO_TRANSPORT], error_text());
        return -1;
    }

    int transport = take_fd(&fds[SUDO_TRANSPORT]);
    return mux_server_run(
        transport, transport,
        &(struct mux_server_role){become_command, .leaves_running = true, .streams = fds});
}

/* If no child can be started, the caller finds its connection closed. */
__attribute__((noreturn)) static int serve(void *server)
{
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        AUTO_FD int connection = accept4(OWN_FD, NULL, NULL, SOCK_CLOEXEC);

        if (connection < 0)
            usleep(RETRY_US);
        else
            spawn(&(struct spawn){.function = serve_call,
                                  .name = "sudo",
                                  .context = server,
                                  .fds = FDS(0, 1, 2, [OWN_FD] = connection),
                                  .outlives_parent = true},
                  NULL);
    }
}

/*
 * Root's commands share one namespace, or none could look at a process that another has started,
 * as `service NAME stop` must.
 */
static int serve_root(void *server)
{
    return become_user(server, (struct mapping){0, 0}) < 0 ? -1 : serve(NULL);
}

static int serve_all(void *context)
{
    const struct sudo_server *server = context;

    if (!server->is_real_root)
        spawn(&(struct spawn){.function = serve_root,
                              .name = "sudo-root",
                              .context = context,
                              .fds = FDS(0, 1, 2, [OWN_FD] = ROOT_FD)},
              NULL);
    close(ROOT_FD);
    return serve(context);
}

static int prepare(void *context)
{
    const struct sudo_server *server = context;

    return server->prepare ? server->prepare(server->context) : 0;
}

int sudo_server_start(const struct sudo_server *server)
{
    AUTO_FD int listener = socket_listen_on(&sudo_address, sizeof sudo_address, SOCK_SEQPACKET);
    AUTO_FD int roots =
        socket_listen_on(&sudo_root_address, sizeof sudo_root_address, SOCK_SEQPACKET);

    if (listener < 0 || roots < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        spawn(&(struct spawn){.function = serve_all,
                              .name = "sudo-server",
                              .prepare = prepare,
                              .context = (void *)server,
                              .fds = FDS(SPAWN_NULL, SPAWN_NULL, SPAWN_NULL, [OWN_FD] = listener,
                                         roots),
                              .group = GROUP_NEW_SESSION,
                              .signals = SIGNALS_BLOCKED,
                              .outlives_parent = true},
              NULL) < 0)
        return fail_errno("cannot start the box's sudo server");
    return 0;
}
