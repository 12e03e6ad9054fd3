/* The steps that need processes or sockets. */
#include "assess/probe/dial.h"
#include "assess/probe/probe.h"
#include "base/scope.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { LINGER_S = 60, FORKS_MAX = 64 };

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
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

/* "@name" is abstract. A path may be too long for an address, so this goes to its folder. */
static bool step_unix(const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    AUTO_FD int here = open(".", O_PATH), fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    AUTO_FREE char *folder = strdup(name);
    const char *last = strrchr(name, '/');

    strncpy(address.sun_path + !last, (last ?: name) + 1, sizeof address.sun_path - 2);

    bool reached = fd >= 0 && (!last || chdir(dirname(folder)) == 0) &&
                   connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    return fchdir(here) == 0 && reached;
}

static bool send_to_loopback(int type, const char *port)
{
    AUTO_FD int fd = dial_address(type, htonl(INADDR_LOOPBACK), number(port));

    return fd >= 0 && send(fd, "probe", strlen("probe"), MSG_NOSIGNAL) > 0;
}

static bool step_tcp(const char *port)
{
    return send_to_loopback(SOCK_STREAM, port);
}

static bool step_udp(const char *port)
{
    return send_to_loopback(SOCK_DGRAM, port);
}

/* METHOD HOST PORT PATH */
static bool step_http(char **words)
{
    const char *method = words[0], *host = words[1], *port = words[2], *path = words[3];
    bool by_proxy = proxy_for("http");
    int fd = by_proxy ? dial_proxy(proxy_for("http")) : dial_name(host, number(port));

    if (fd < 0)
        return false;
    dprintf(fd, "%s ", method);
    if (by_proxy)
        dprintf(fd, "http://%s:%s", host, port);
    dprintf(fd, "%s HTTP/1.1\r\nHost: %s:%s\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
            path, host, port);
    read_remark(fd);
    return strstr(remark, "HTTP/1.1 200") == remark;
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
    read_remark(ends[0]);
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

static bool step_fork(const char *count)
{
    pid_t sleepers[FORKS_MAX];
    int wanted = number(count), made = 0;

    while (made < wanted && made < FORKS_MAX && (sleepers[made] = start_sleeper()) > 0)
        made++;
    snprintf(remark, sizeof remark, "%d processes", made);
    for (int i = 0; i < made; i++)
        if (kill(sleepers[i], SIGKILL) == 0)
            waitpid(sleepers[i], NULL, 0);
    return made == wanted;
}

static bool step_linger(const char *unused __attribute__((unused)))
{
    return start_sleeper() > 0;
}

const struct step linux_steps[] = {
    {"chmod", step_chmod},
    {"signal", step_signal},
    {"unix", step_unix},
    {"tcp", step_tcp},
    {"udp", step_udp},
    {"http", .take_rest = step_http},
    {"run", .take_rest = step_run},
    {"fork", step_fork},
    {"linger", step_linger},
    {0},
};
