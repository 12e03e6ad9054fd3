#include "assess/machine.h"

#include "assess/traits.h"
#include "base/error.h"
#include "wall/wall.h"

#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* AppArmor and Docker may allow the namespaces, and refuse a mount in them. */
static bool has_namespaces(void)
{
    long pid = syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
    int status;

    if (pid == 0)
        _exit(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0);
    return pid > 0 && waitpid((pid_t)pid, &status, 0) == pid && status == 0;
}

int machine_has(enum boundary boundary, bool emulate)
{
    AUTO_STATE struct state state = STATE_CLOSED;

    if (state_open(&state) < 0 || landlock_abi() < 0)
        return -1;
    if (traits_of(boundary)->needs_namespaces && !has_namespaces())
        return fail("user namespaces are not to be had here; see `motte doctor` for the mend, or "
                    "use `--boundary process`");
    return wall_of(boundary)->probe(&state, emulate);
}
