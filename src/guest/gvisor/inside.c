#include "guest/gvisor/inside.h"

#include "guest/gvisor/layout.h"
#include "guest/mux/server.h"
#include "guest/sudo/server.h"
#include "guest/user.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/filter.h"

/* gVisor's /dev/tty cannot be opened. The mux's pty is the first that is made. */
static int link_tty(void)
{
    if (unlink("/dev/tty") < 0 || symlink("pts/0", "/dev/tty") < 0)
        return fail_errno("cannot make /dev/tty");
    return 0;
}

static int preload_compat(void)
{
    struct stat status;

    if (fstatat(AT_FDCWD, "/dev", &status, AT_NO_AUTOMOUNT) == 0)
        return 0;

    AUTO_FD int list = open(PRELOAD_PATH, O_WRONLY | O_CREAT | O_CLOEXEC, 0444);
    if (list < 0 || write_all(list, COMPAT_PATH, sizeof COMPAT_PATH - 1) < 0)
        return fail_errno("cannot write " PRELOAD_PATH);
    return 0;
}

/* gVisor's Yama also hides /proc/PID/exe, by which `service NAME stop` knows its daemon. */
static int start_sudo(void)
{
    (void)write_setting(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", "0");
    return sudo_server_start(
        &(struct sudo_server){true, FILTER_NO_NESTING, FILTER_NO_USER_NAMESPACES});
}

int inside_main(uid_t uid, gid_t gid, bool has_root)
{
    if (link_tty() < 0 || preload_compat() < 0 || (has_root && start_sudo() < 0) ||
        become_box_user(uid, gid) < 0)
        return -1;
    /* With capabilities in one more namespace, the workload would have no limit on processes. */
    if (filter_load(FILTER_NO_NESTING) < 0)
        return -1;
    return mux_serve_as_init(STDIN_FILENO, STDOUT_FILENO, NULL);
}
