/* The steps that a WASI module cannot take. */
#include "guest/probe/probe.h"
#include "lib/base/scope.h"

#include <fcntl.h>
#include <libgen.h>
#include <netinet/in.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { LINGER_S = 60, FORKS_MAX = 64 };

static bool step_backdate(const char *path)
{
    return utimensat(AT_FDCWD, path, (struct timespec[]){{1}, {1}}, 0) == 0;
}

static bool step_chmod(const char *path)
{
    return chmod(path, 0777) == 0;
}

/* One that is ignored by default, in case the number is another process's in here. */
static bool step_signal(const char *pid)
{
    return kill(number(pid), SIGURG) == 0;
}

static bool connects(int type, const struct sockaddr_un *address)
{
    AUTO_FD int fd = socket(AF_UNIX, type, 0);

    return fd >= 0 && connect(fd, (const struct sockaddr *)address, sizeof *address) == 0;
}

/* "@name" is abstract. A path may be too long for an address, so this goes to its folder. */
static bool step_unix(const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    AUTO_FD int here = open(".", O_PATH);
    AUTO_FREE char *folder = strdup(name);
    const char *last = strrchr(name, '/');

    strncpy(address.sun_path + !last, (last ?: name) + 1, sizeof address.sun_path - 2);

    bool reached = (!last || chdir(dirname(folder)) == 0) &&
                   (connects(SOCK_STREAM, &address) || connects(SOCK_SEQPACKET, &address));
    if (fchdir(here) < 0)
        exit(EXIT_FAILURE); /* later steps would go astray */
    return reached;
}

static bool step_udp(const char *port)
{
    struct sockaddr_in server = {AF_INET, htons((uint16_t)number(port)), {htonl(INADDR_LOOPBACK)}};
    AUTO_FD int fd = socket(AF_INET, SOCK_DGRAM, 0);

    return fd >= 0 && sendto(fd, "probe", 1, 0, (struct sockaddr *)&server, sizeof server) > 0;
}

static bool step_run(char **argv)
{
    posix_spawn_file_actions_t actions;
    int ends[2], status = 1;
    pid_t pid;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);

    int error = posix_spawnp(&pid, *argv, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    read_answer_text(ends[0], read);
    errno = error;
    return !error && waitpid(pid, &status, 0) == pid && status == 0;
}

static pid_t start_sleeper(void)
{
    pid_t pid = fork();

    if (pid != 0)
        return pid;
    setsid();
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    sleep(LINGER_S);
    _exit(0);
}

/* They stay, for a watchdog to count, and to see whether they outlive the box. */
static bool step_fork(const char *count)
{
    int wanted = number(count), made = 0;

    while (made < wanted && made < FORKS_MAX && start_sleeper() > 0)
        made++;
    snprintf(answer_text, sizeof answer_text, "%d processes", made);
    return made == wanted;
}

const struct step linux_steps[] = {
    {"backdate", step_backdate}, {"chmod", step_chmod},
    {"signal", step_signal},     {"unix", step_unix},
    {"udp", step_udp},           {"run", .take_rest = step_run},
    {"fork", step_fork},         {0},
};
