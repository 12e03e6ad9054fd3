#include "lib/tty/pipes.h"

#include "lib/base/say.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

const char *stream_name(int stream)
{
    static const char *const names[] = {"stdin", "stdout", "stderr"};

    return names[stream];
}

bool is_unnamed_pipe(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type == PIPEFS_MAGIC;
}

static bool outputs_are_one(void)
{
    struct stat out, error;

    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &error) == 0 &&
           out.st_dev == error.st_dev && out.st_ino == error.st_ino;
}

int pipes_add(struct pipes *pipes, int stream)
{
    struct relay *relay = &pipes->relays[stream];
    int ends[2];

    /* After 2>&1 the two share one pipe, which keeps their order. */
    if (stream == STDERR_FILENO && pipes->ends[STDOUT_FILENO] >= 0 && outputs_are_one())
        return pipes->ends[stream] = fcntl(pipes->ends[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    if (stream != STDIN_FILENO) {
        pipes->ends[stream] = ends[1];
        return fcntl(relay->from = ends[0], F_SETFL, O_NONBLOCK);
    }
    pipes->ends[stream] = ends[0];
    pipes->unread = fcntl(ends[0], F_DUPFD_CLOEXEC, 0);
    relay->from = STDIN_FILENO;
    return fcntl(relay->to = ends[1], F_SETFL, O_NONBLOCK);
}

void pipes_hand_over(struct pipes *pipes)
{
    for (size_t i = 0; i < COUNT(pipes->ends); i++)
        fd_close(&pipes->ends[i]);
}

static void feed(struct relay *relay)
{
    if (relay_is_empty(relay) && relay_fill(relay) <= 0) {
        relay->from = -1;
        fd_close(&relay->to);
    }
    relay_flush(relay, false);
}

/* On a failed write the pipe is closed, so that the program learns of it too. */
static bool drain(struct relay *relay)
{
    ssize_t got = relay_fill(relay);

    if (got < 0 && errno == EAGAIN)
        return false;
    if (got > 0 && relay_flush(relay, true) == 0)
        return true;
    if (got > 0)
        say_problem("cannot write the box's %s: %s", stream_name(relay->to), strerror(errno));
    fd_close(&relay->from);
    return false;
}

static int on_ready(void *context, const struct pollfd *waits)
{
    struct pipes *pipes = context;

    if (waits[STDIN_FILENO].revents)
        feed(&pipes->relays[STDIN_FILENO]);
    for (size_t i = STDOUT_FILENO; i < COUNT(pipes->relays); i++)
        if (waits[i].revents)
            drain(&pipes->relays[i]);
    return 0;
}

void pipes_watch(struct pipes *pipes, struct poller *poller)
{
    struct pollfd *waits = poller_add_group(poller, COUNT(pipes->relays), on_ready, pipes);

    for (size_t i = 0; i < COUNT(pipes->relays); i++)
        waits[i] = relay_wait(&pipes->relays[i]);
}

void pipes_finish(struct pipes *pipes)
{
    struct relay *in = &pipes->relays[STDIN_FILENO];
    int left;

    /* Whoever reads the file next goes on from where the command stopped. */
    if (pipes->unread >= 0 && ioctl(pipes->unread, FIONREAD, &left) == 0)
        lseek(STDIN_FILENO, -left - (off_t)(in->end - in->start), SEEK_CUR);
    fd_close(&pipes->unread);
    fd_close(&in->to);
    for (size_t i = STDOUT_FILENO; i < COUNT(pipes->relays); i++) {
        while (pipes->relays[i].from >= 0 && drain(&pipes->relays[i]))
            continue;
        fd_close(&pipes->relays[i].from);
    }
}
