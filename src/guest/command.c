#include "guest/command.h"

#include "base/channel.h"
#include "base/error.h"
#include "base/fs.h"
#include "confine/filter.h"
#include "guest/protocol.h"

#include <string.h>

enum { ORDER_MAX = 64 << 20 };

static int read_order(int order, struct guest_start *start, struct strv *argv, struct strv *env)
{
    AUTO_FREE char *data = NULL;
    size_t length;

    if (read_all(order, ORDER_MAX, &data, &length) < 0 || length <= sizeof *start)
        return fail_errno("cannot read the command");
    memcpy(start, data, sizeof *start);
    for (size_t at = sizeof *start; at < length; at += strlen(data + at) + 1)
        strv_add(argv->count < start->words ? argv : env, data + at);
    return argv->count ? 0 : fail("the command is empty");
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
    if (setpgid(0, 0) < 0 || (terminal >= 0 && tcsetpgrp(terminal, getpid()) < 0))
        return fail_errno("cannot make the command a job");
    if (lower_limit(RLIMIT_NPROC, start.processes) < 0 ||
        lower_limit(RLIMIT_FSIZE, start.file_size) < 0)
        return fail_errno("cannot set the resource limits");
    if (submit_to_watching(start.watcher) < 0)
        return -1;

    umask(start.umask);
    sigprocmask(SIG_SETMASK, &start.blocked, NULL);
    environ = env.items;
    execvp(argv.items[0], argv.items);

    int reason = errno;
    channel_tell(GUEST_CHANNEL, GUEST_NO_PROGRAM, reason);
    _exit(reason == ENOENT || reason == ENOTDIR ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

pid_t command_start(int order, int terminal)
{
    pid_t pid = fork();

    if (pid == 0 && become_command(order, terminal) < 0)
        guest_give_up(GUEST_CHANNEL);
    if (pid < 0)
        return fail_errno("cannot start the command");
    setpgid(pid, pid); /* on both sides, so that a signal to the job cannot come too early */
    return pid;
}
