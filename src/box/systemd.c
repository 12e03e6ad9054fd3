#include "box/systemd.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "confine/helper.h"

#include <spawn.h>
#include <sys/wait.h>

static int run_silently(const char *program, const char *const argv[], const char *const env[])
{
    posix_spawn_file_actions_t actions;
    pid_t pid;
    int status;

    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

    int error = posix_spawn(&pid, program, &actions, NULL, (char *const *)argv, (char *const *)env);
    posix_spawn_file_actions_destroy(&actions);
    return !error && waitpid(pid, &status, 0) == pid && status == 0 ? 0 : -1;
}

int systemd_request_scope(const char *name)
{
    bool root = geteuid() == 0;
    AUTO_FREE char *runtime = root ? xstrdup("/run") : xformat("/run/user/%u", geteuid());
    AUTO_FREE char *manager = xformat("%s/systemd/private", runtime);
    AUTO_FREE char *busctl = access(manager, F_OK) == 0 ? system_program("busctl") : NULL;

    if (!busctl)
        return -1;

    AUTO_FREE char *pid = xformat("%d", getpid());
    AUTO_FREE char *variable = xformat("XDG_RUNTIME_DIR=%s", runtime);
    // clang-format off
    const char *const argv[] = {
        "busctl", root ? "--system" : "--user", "--timeout=5", "call",
        "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", name, "fail",
        "3", "PIDs", "au", "1", pid, "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed",
        "0", NULL,
    };
    // clang-format on
    return run_silently(busctl, argv, (const char *const[]){variable, NULL});
}
