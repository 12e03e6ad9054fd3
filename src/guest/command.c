#include "guest/command.h"

#include "guest/ask.h"
#include "guest/exec_server.h"
#include "guest/shim.h"
#include "guest/sudo/server.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"
#include "lib/os/filter.h"
#include "lib/os/spawn.h"
#include "lib/proto/init.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { START_FILE_MAX = 64 << 20 };

static int read_start_file(int start_file, struct guest_start *start, struct strv *argv,
                           struct strv *env)
{
    AUTO_STRV struct strv words = {0};

    if (strings_read(start_file, START_FILE_MAX, start, sizeof *start, &words) < 0)
        return fail_errno("cannot read the command");
    STRV_FOREACH (word, &words)
        strv_add(argv->count < start->words ? argv : env, word);
    return argv->count ? 0 : fail("the command is empty");
}

static int listen_as_ssh_agent(void)
{
    struct sockaddr_un address = {AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "%s", getenv("SSH_AUTH_SOCK") ?: "");
    return socket_listen_on(&address, sizeof address, SOCK_STREAM);
}

/*
 * The socket is made inside the box, or Landlock would keep the box from it; and it is made before
 * anything else could take its name.
 */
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

/* From here on every exec waits until the supervisor has recorded it. */
static int start_exec_watch(enum filter watcher)
{
    AUTO_FD int listener = filter_load_watched(watcher);

    if (listener < 0)
        return -1;
    if (channel_send(GUEST_CHANNEL, &(struct message){.type = GUEST_WATCHING}, &listener, 1) < 0)
        return fail_errno("cannot reach the supervisor");
    return 0;
}

static int become_command(int start_file, int terminal, int launcher)
{
    struct guest_start start;
    struct strv argv = {0}, env = {0};

    if (read_start_file(start_file, &start, &argv, &env) < 0)
        return -1;
    if (terminal >= 0 && tcsetpgrp(terminal, getpid()) < 0)
        return fail_errno("cannot set up job control for the command");
    if (command_limit(start.processes, start.file_size) < 0)
        return -1;
    environ = env.items;
    if (give_socket(GUEST_ASK_SOCKET, ask_socket_open()) < 0 ||
        (start.has_tools && give_socket(GUEST_TOOLS, shim_listen()) < 0) ||
        (start.has_ssh_agent && give_socket(GUEST_SSH_AGENT, listen_as_ssh_agent()) < 0) ||
        start_exec_watch(start.watcher) < 0)
        return -1;
    if (launcher >= 0 &&
        (dup2(launcher, LAUNCHER_CHANNEL) < 0 || fcntl(LAUNCHER_CHANNEL, F_SETFD, 0) < 0))
        return fail_errno("cannot give the launcher its channel");

    umask(start.umask);
    sigprocmask(SIG_SETMASK, &start.blocked, NULL);
    execvp(argv.items[0], argv.items);

    int reason = errno;
    channel_send_value(GUEST_CHANNEL, GUEST_NO_PROGRAM, reason);
    _exit(exit_status_of_exec(reason));
}

static int run_command_process(void *context)
{
    const int *fds = context;

    become_command(fds[0], fds[1], fds[2]);
    guest_exit_with_error(GUEST_CHANNEL);
}

/* The command needs no death signal: the kernel kills it when process 1 ends. */
pid_t command_start(int start_file, int terminal, int launcher)
{
    pid_t pid = spawn(&(struct spawn){.function = run_command_process,
                                      .context = (int[]){start_file, terminal, launcher},
                                      .shares_memory = true,
                                      .keeps_all = true,
                                      .group = GROUP_NEW,
                                      .outlives_parent = true},
                      NULL);

    return pid < 0 ? fail_errno("cannot start the command") : pid;
}

/* The command's filter cannot be shared, so this loads the same one with a listener of its own. */
static int enter_as_command(void *start_file)
{
    struct guest_start start;
    struct strv argv = {0}, env = {0};

    if (read_start_file(*(int *)start_file, &start, &argv, &env) < 0 ||
        command_limit(start.processes, start.file_size) < 0)
        return -1;
    environ = env.items;
    umask(start.umask);
    return start_exec_watch(start.watcher);
}

void command_start_exec_server(int start_file, int transport)
{
    exec_server_start(transport, enter_as_command, &start_file);
}

static int limit_and_watch(void *context)
{
    const struct guest_start *start = context;

    return command_limit(start->processes, start->file_size) < 0 ? -1
                                                                 : start_exec_watch(start->watcher);
}

int command_start_sudo_server(int start_file)
{
    struct guest_start start;

    if (pread(start_file, &start, sizeof start, 0) != sizeof start)
        return fail_errno("cannot read the command");
    return sudo_server_start(&(struct sudo_server){false, FILTER_BOX,
                                                   .overrides_modes = start.is_build_step,
                                                   .prepare = limit_and_watch, .context = &start});
}
