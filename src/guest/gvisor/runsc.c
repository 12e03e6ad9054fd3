/*
 * runsc wants to be root, so it gets the one user namespace that the container has left, and a
 * mount namespace with it. The capabilities there reach nothing of the container's: its mounts keep
 * their flags, and its network is not theirs. runsc then shuts its kernel and its file server in
 * namespaces, roots and seccomp filters of their own.
 */
#include "guest/gvisor/runsc.h"

#include "guest/gvisor/layout.h"
#include "guest/user.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { EXIT_WAIT_MS = 2000, LOG_SHOWN_MAX = 1000 };

static int mount_tmpfs_over(const char *path, unsigned long flags)
{
    return mount("none", path, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC | flags, "size=1m");
}

/*
 * The root to serve is copied first, so the state is not in it. Nor are the container's processes
 * and terminal, which gVisor would hide but its file server would not.
 */
static int make_private_mounts(void)
{
    AUTO_FD int root =
        unshare(CLONE_NEWNS) < 0
            ? -1
            : open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);

    if (root < 0 || mount_tmpfs_over(PRIVATE_PATH, 0) < 0 || mkdir(SERVED_PATH, 0755) < 0 ||
        move_mount(root, "", AT_FDCWD, SERVED_PATH, MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        mount_tmpfs_over(SERVED_PATH "/proc", MS_RDONLY) < 0 ||
        mount_tmpfs_over(SERVED_PATH "/dev/pts", MS_RDONLY) < 0)
        return fail_errno("cannot make gVisor's root");
    return 0;
}

static int prepare_runsc(void *context __attribute__((unused)))
{
    umask(022);
    return become_in_namespace(0, 0) < 0 ? -1 : make_private_mounts();
}

static pid_t start_runsc(struct fd_list streams, struct runsc_options options)
{
    static const char state[] = "--root=" PRIVATE_PATH "/state";
    static const char trace[] = "--pod-init-config=" TRACE_PATH;
    static const char bundle[] = "--bundle=" GVISOR_PATH;
    /*
     * By default a newer runsc lets its kernel open files without the file server, and keeps to
     * itself what is written to the root. An old one has no flag for the first, and gets
     * one that changes nothing.
     */
    // clang-format off
    const char *const argv[] = {
        "runsc", "--rootless", "--ignore-cgroups",
        options.has_systrap ? "--platform=systrap" : "--platform=ptrace",
        options.has_systrap ? "--directfs=false" : "--overlay=false", "--overlay2=none",
        "--network=host", /* the container's, where only the gateway listens */
        options.root_is_shared ? "--file-access=shared" : "--file-access=exclusive",
        "--log=/dev/stderr", "--panic-log=/dev/stderr",
        "--host-uds=none", state, trace, "run", bundle, "box", NULL,
    };
    // clang-format on
    /*
     * This process's environment is the workload's, and must not steer the runtime. runsc starts
     * five times over, and with Go's default each start would collect garbage.
     */
    static const char *const env[] = {"GOGC=200", NULL};

    return spawn(&(struct spawn){(char *const *)argv, (char *const *)env, RUNSC_PATH,
                                 .no_wait = true, .prepare = prepare_runsc, .fds = streams,
                                 .dir = "/", .group = GROUP_NEW_SESSION,
                                 .signals = SIGNALS_UNBLOCKED, .outlives_parent = true},
                 NULL);
}

int runsc_start(struct runsc *runsc, struct runsc_options options)
{
    int in[2], out[2], log[2];

    /*
     * The transport is made of sockets, since gVisor lets any process open another's pipes through
     * /proc. Nobody reads the log until the end, so it must never hold up its writer.
     */
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, in) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, out) < 0 ||
        pipe2(log, O_CLOEXEC | O_NONBLOCK) < 0 ||
        (runsc->pid = start_runsc(FDS(in[0], out[1], log[1]), options)) < 0)
        return fail_errno("cannot start runsc");
    close(in[0]);
    close(out[1]);
    close(log[1]);
    *runsc = (struct runsc){runsc->pid, out[0], in[1], log[0]};
    return 0;
}

bool runsc_explain(const struct runsc *runsc)
{
    char log_text[LOG_SHOWN_MAX] = "";
    int status = 0;

    close(runsc->to);
    if (poll(&(struct pollfd){runsc->log, 0}, 1, EXIT_WAIT_MS) > 0)
        waitpid(runsc->pid, &status, 0);
    if (read(runsc->log, log_text, sizeof log_text - 1) > 0) {
        const char *first = text_after(log_text, "{\"msg\":\"") ?: log_text; /* its log is JSON */
        const char *end = strstr(first, "\",\"level\"") ?: strchrnul(first, '\n');

        (void)fail("%s: %.*s", error_text(), (int)(end - first), first);
        if (status == W_EXITCODE(EXIT_NOT_FOUND, 0))
            (void)fail("%s; runsc must be static", error_text());
    }
    return status == SIGKILL || status == W_EXITCODE(EXIT_SIGNAL_BASE + SIGKILL, 0);
}
