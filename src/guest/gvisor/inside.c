#include "guest/gvisor/inside.h"

#include "guest/gvisor/layout.h"
#include "guest/gvisor/runsc.h"
#include "guest/mux/server.h"
#include "guest/sudo/server.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/filter.h"

#include <sys/prctl.h>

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

/*
 * To runsc the box's files are root's. In a user namespace of gVisor's own, they and this process
 * are the box's user again, as in a container.
 */
static int become_user(uid_t uid, gid_t gid)
{
    if (become_in_namespace(uid, gid) < 0)
        return -1;
    if (capabilities_clear() < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno("cannot drop the capabilities");
    /* With capabilities in one more, the workload would be exempt from its limit on processes. */
    return filter_load(FILTER_NO_NESTING);
}

int inside_main(uid_t uid, gid_t gid, bool has_root)
{
    if (link_tty() < 0 || preload_compat() < 0 ||
        (has_root && sudo_server_start(&(struct sudo_server){true, FILTER_NO_NESTING}) < 0) ||
        become_user(uid, gid) < 0)
        return -1;
    return mux_serve_as_init(STDIN_FILENO, STDOUT_FILENO, NULL);
}
