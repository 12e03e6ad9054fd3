#include "guest/command.h"

#include "guest/ask.h"
#include "guest/shim.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"
#include "lib/os/filter.h"
#include "lib/os/spawn.h"
#include "lib/proto/init.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { ORDER_MAX = 64 << 20 };

static int read_order(int order, struct guest_start *start, struct strv *argv, struct strv *env)
{
    AUTO_STRV struct strv words = {0};

    if (words_read(order, ORDER_MAX, start, sizeof *start, &words) < 0)
        return fail_errno("cannot read the command");
    STRV_FOREACH (word, &words)
        strv_add(argv->count < start->words ? argv : env, word);
    return argv->count ? 0 : fail("the command is empty");
}

static int listen_as_ssh_agent(void)
{
    struct sockaddr_un address = {AF_UNIX};
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    snprintf(address.sun_path, sizeof address.sun_path, "%s", getenv("SSH_AUTH_SOCK") ?: "");
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -1;
    return take_fd(&fd);
}

/* Made in here, or Landlock would keep the box from it; and before anything could take its name. */
static int give_socket(int type, int taken)
{
    AUTO_FD int fd = taken;

    if (fd < 0 || channel_send(GUEST_CHANNEL, &(struct message){.type = type}, &fd, 1) < 0)
        return fail_errno("cannot make a socket to the supervisor");
    return 0;
}

static int lower_limit(__rlimit_resource_t resource, rlim_t most)
{
    struct rlimit limit;

    if (!most)
        return 0;
    if (getrlimit(resource, &limit) < 0)
        return -1;
    limit.rlim_cur = most < limit.rlim_cur ? most : limit.rlim_cur;
    limit.rlim_max = most < limit.rlim_max ? most : limit.rlim_max;
    return setrlimit(resource, &limit);
}

int command_limit(rlim_t processes, rlim_t file_size)
{
    if (lower_limit(RLIMIT_NPROC, processes) < 0 || lower_limit(RLIMIT_FSIZE, file_size) < 0)
        return fail_errno("cannot set the resource limits");
    return 0;
}

/* From here on every exec waits until the supervisor has written it down. */
static int submit_to_watching(enum filter watcher)
{
    AUTO_FD int listener = filter_load_watched(watcher);

    if (listener < 0)
        return -1;
    if (channel_send(GUEST_CHANNEL, &(struct message){.type = GUEST_WATCHING}, &listener, 1) < 0)
        return fail_errno("cannot reach the supervisor");
    return 0;
}

static int become_command(int order, int terminal)
{
    struct guest_start start;
    struct strv argv = {0}, env = {0};

    if (read_order(order, &start, &argv, &env) < 0)
        return -1;
    if (terminal >= 0 && tcsetpgrp(terminal, getpid()) < 0)
        return fail_errno("cannot make the command a job");
    if (command_limit(start.processes, start.file_size) < 0)
        return -1;
    environ = env.items;
    if (give_socket(GUEST_ASK_SOCKET, ask_socket_open()) < 0 ||
        (start.has_tools && give_socket(GUEST_TOOLS, shim_listen()) < 0) ||
        (start.has_ssh_agent && give_socket(GUEST_SSH_AGENT, listen_as_ssh_agent()) < 0) ||
        submit_to_watching(start.watcher) < 0)
        return -1;

    umask(start.umask);
    sigprocmask(SIG_SETMASK, &start.blocked, NULL);
    execvp(argv.items[0], argv.items);

    int reason = errno;
    channel_tell(GUEST_CHANNEL, GUEST_NO_PROGRAM, reason);
    _exit(exit_status_of_exec(reason));
}

static int be_command(void *context)
{
    const int *fds = context;

    become_command(fds[0], fds[1]);
    guest_give_up(GUEST_CHANNEL);
}

/* The end of this first process ends the command, with no signal of its own. */
pid_t command_start(int order, int terminal)
{
    pid_t pid = spawn(&(struct spawn){.function = be_command,
                                      .context = (int[]){order, terminal},
                                      .keeps_all = true,
                                      .group = GROUP_NEW,
                                      .outlives_parent = true},
                      NULL);

    return pid < 0 ? fail_errno("cannot start the command") : pid;
}
