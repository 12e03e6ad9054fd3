#include "guest/mux/inner.h"

#include "guest/mux/calls.h"
#include "guest/mux/keys.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/spawn.h"
#include "lib/tty/job.h"

#include <dirent.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { VERDICT = 3 }; /* in the child: closed when it is under way, or else says why not */

enum { SOON_MS = 10, STRAGGLE_MS = 200, LINGER_MS = 1000, PIPE_BYTES_MAX = 1 << 20 };

static const int outputs[] = {STDOUT_FILENO, STDERR_FILENO, STREAM_SCREEN};

struct start_result {
    int reason;
    char text[512]; /* or empty, if it is the program that is at fault */
};

struct inner {
    const struct inner_role *role;
    struct mux mux;
    struct exec_request request;
    struct pty pty;
    int pipes[3]; /* this side's ends, until the streams have them */
    int unread;   /* a copy of the command's stdin, if that comes from a file */
    int signals, verdict, calls;
    pid_t command;
    bool started, exited, cut_short;
    int status, last_signal;
    int64_t exited_ns;
    /* for each of the outputs, from when the command ended */
    uint32_t moved[COUNT(outputs)];
    struct pollfd left[COUNT(outputs)];
};

void inner_begin(void)
{
    close(VERDICT);
}

void inner_decline(int reason)
{
    write_all(VERDICT, &(struct start_result){reason}, sizeof(struct start_result));
    _exit(EXIT_ERROR);
}

static int take_terminal(void *context)
{
    const struct inner *inner = context;

    if (inner->pty.slave >= 0)
        tcsetpgrp(inner->pty.slave, getpid());
    return 0;
}

static int become_command(void *context)
{
    const struct inner *inner = context;
    struct start_result verdict = {0};

    exec_request_inherit(&inner->request);
    inner->role->become(&inner->request);
    snprintf(verdict.text, sizeof verdict.text, "%s", error_text());
    write_all(VERDICT, &verdict, sizeof verdict);
    return -1;
}

/* Returns the command's end. */
static int make_stream(struct inner *inner, int stream, int previous)
{
    const struct exec_request_head *head = &inner->request.head;
    int ends[2];

    if (head->stdio_info.is_terminal[stream])
        return pty_open_slave(&inner->pty);
    if (stream == STDERR_FILENO && head->stdio_info.outputs_are_one)
        return fcntl(previous, F_DUPFD_CLOEXEC, 0);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    inner->pipes[stream] = ends[!stream];
    /* Only its owner can open a pipe again, as /dev/stdout. */
    if (fcntl(ends[!stream], F_SETFL, O_NONBLOCK) < 0 ||
        (getuid() == 0 && head->uid && fchown(ends[0], head->uid, head->gid) < 0))
        return -1;
    return ends[!!stream];
}

static int start_command(struct inner *inner)
{
    int verdict[2];

    if (pty_open(&inner->pty, &inner->request.head) < 0)
        return -1;

    AUTO_FD int in = make_stream(inner, STDIN_FILENO, -1);
    AUTO_FD int out = make_stream(inner, STDOUT_FILENO, -1);
    AUTO_FD int errors = make_stream(inner, STDERR_FILENO, out);
    if (in < 0 || out < 0 || errors < 0 || pipe2(verdict, O_CLOEXEC) < 0 ||
        (inner->command = spawn(&(struct spawn){.function = become_command,
                                                .prepare = take_terminal,
                                                .context = inner,
                                                .fds = FDS(in, out, errors, [VERDICT] = verdict[1]),
                                                .group = GROUP_NEW,
                                                .outlives_parent = true},
                                NULL)) < 0)
        return fail_errno("cannot start the command");
    close(verdict[1]);
    if (inner->request.head.stdio_info.input_is_file)
        inner->unread = take_fd(&in);
    inner->verdict = verdict[0];
    return 0;
}

static void open_streams(struct inner *inner)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (inner->pipes[stream] >= 0)
            (stream ? stream_open_source : stream_open_sink)(&inner->mux, stream,
                                                             take_fd(&inner->pipes[stream]));
    if (inner->pty.master < 0)
        return;
    stream_open_sink(&inner->mux, STREAM_KEYS, fcntl(inner->pty.master, F_DUPFD_CLOEXEC, 0));
    inner->mux.of[STREAM_KEYS].paused = true; /* keys_feed empties it */
    stream_open_source(&inner->mux, STREAM_SCREEN, fcntl(inner->pty.master, F_DUPFD_CLOEXEC, 0));
}

static int on_verdict(struct inner *inner)
{
    AUTO_FD int fd = take_fd(&inner->verdict);
    struct start_result verdict = {0};

    if (read(fd, &verdict, sizeof verdict) > 0) {
        if (*verdict.text)
            return fail("%.*s", (int)sizeof verdict.text, verdict.text);
        transport_send_value(&inner->mux.transport, FRAME_NO_PROGRAM, verdict.reason);
        return 0;
    }
    inner->started = true;
    transport_send_value(&inner->mux.transport, FRAME_STARTED, inner->command);
    open_streams(inner);
    return 0;
}

/* Also those in groups of their own, as beneath timeout(1), where there is a /proc to find them in.
 */
static void kill_command(const struct inner *inner)
{
    DIR *all = inner->role->leaves_running ? opendir("/proc") : NULL;

    kill(-inner->command, SIGKILL);
    for (struct dirent *entry; all && (entry = readdir(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        pid_t group = pid > 0 && getsid(pid) == getpid() ? getpgid(pid) : 0;

        if (group > 1 && group != getpid())
            kill(-group, SIGKILL);
    }
    if (all)
        closedir(all);
}

static void end_all(const struct inner *inner)
{
    if (!inner->role->is_first) {
        if (inner->command > 0 && !inner->exited)
            kill_command(inner);
        return;
    }
    /* Again each time, since gVisor lets a fork that is under way escape. */
    do
        kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0);
}

static void mark_outputs(struct inner *inner)
{
    /* The job in the foreground is hung up on when this process ends. */
    if (inner->role->leaves_running && inner->pty.slave >= 0)
        tcsetpgrp(inner->pty.slave, getpgrp());
    for (size_t i = 0; i < COUNT(outputs); i++) {
        const struct stream *stream = &inner->mux.of[outputs[i]];

        inner->moved[i] = stream->moved;
        if (inner->role->leaves_running && stream->is_open)
            inner->left[i] = (struct pollfd){fcntl(stream->fd, F_DUPFD_CLOEXEC, 0), POLLIN};
    }
}

static void on_children(struct inner *inner)
{
    struct signalfd_siginfo info;
    int status;

    if (read(inner->signals, &info, sizeof info) < 0)
        return;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
        if (pid != inner->command)
            continue;
        if (WIFSTOPPED(status)) {
            stream_drain(&inner->mux, STREAM_SCREEN, false);
            transport_send_value(&inner->mux.transport, FRAME_STOPPED, 0);
            continue;
        }
        inner->exited = true;
        inner->status = status;
        inner->exited_ns = clock_ns();
        mark_outputs(inner);
        end_all(inner);
    }
}

static void pass_signal(struct inner *inner, int number)
{
    bool to_job;

    inner->last_signal = number;
    /* The command would still be waiting to write, were the link not a buffer too. */
    if (inner->exited && ends_a_job(number)) {
        inner->status = number;
        inner->cut_short = true;
    }
    if (number == SIGKILL && inner->started && !inner->exited)
        kill_command(inner);
    if (!inner->started || inner->exited || !job_passes(number, &to_job) ||
        (to_job && number != SIGCONT && pty_signal(&inner->pty, number) && number != SIGHUP))
        return;
    if (!to_job || kill(-inner->command, number) < 0)
        kill(inner->command, number);
}

static int on_frame(struct inner *inner, const struct frame *frame, const char *body)
{
    struct winsize size;

    if (frame->type == FRAME_REQUEST) {
        int whole = exec_request_receive(&inner->request, frame, body);

        return whole <= 0 ? whole : start_command(inner);
    }
    if (frame->type == FRAME_SIGNAL)
        pass_signal(inner, frame->value);
    else if (frame->type == FRAME_SIZE && frame->length == sizeof size)
        pty_resize(&inner->pty, memcpy(&size, body, sizeof size));
    else
        return mux_receive(&inner->mux, frame, body);
    return 0;
}

/*
 * Once the command has gone, what is not in its pipes and its pty is not its own. But where
 * others go on, one may be a moment behind with its last words, as in `exec > >(tee log)`.
 */
static bool has_said_all(struct inner *inner)
{
    bool all = inner->exited;
    int64_t since_ms = all ? (clock_ns() - inner->exited_ns) / NS_PER_MS : 0;
    bool is_late = !inner->role->leaves_running || since_ms > STRAGGLE_MS;

    /* Whoever sent the signal waits for the end, and may read nothing more. */
    if (since_ms > LINGER_MS && died_of(inner->status, inner->last_signal))
        return true;
    for (size_t i = 0; inner->exited && i < COUNT(outputs); i++) {
        stream_drain(&inner->mux, outputs[i], is_late || outputs[i] == STREAM_SCREEN);
        if (inner->mux.of[outputs[i]].moved - inner->moved[i] > PIPE_BYTES_MAX)
            stream_end(&inner->mux, outputs[i]);
        all &= !inner->mux.of[outputs[i]].is_open;
    }
    return all || inner->cut_short;
}

static int take_turn(struct inner *inner)
{
    enum { SIGNALS = STREAMS_WAITS, STARTING, CALLS, ALL };
    struct transport *transport = &inner->mux.transport;
    bool keys_wait = keys_feed(&inner->pty, &inner->mux.of[STREAM_KEYS].held);
    int timeout = inner->started ? pty_follow(&inner->pty, transport) : -1;
    struct pollfd waits[ALL] = {
        [SIGNALS] = {inner->started ? inner->signals : -1, POLLIN},
        [STARTING] = {inner->verdict, POLLIN},
        [CALLS] = {inner->started && calls_have_room(&inner->mux) ? inner->calls : -1, POLLIN},
    };
    struct frame frame;

    mux_waits(&inner->mux, waits);
    /* Nothing tells that a line was read, or that the pty is empty for good. */
    poll(waits, ALL, inner->exited || keys_wait ? SOON_MS : timeout);
    if (waits[STREAM_SCREEN].revents)
        pty_follow(&inner->pty, transport); /* echo must be off before a password prompt shows */
    mux_move(&inner->mux, waits);
    if (waits[STARTING].revents && on_verdict(inner) < 0)
        return -1;
    if (waits[CALLS].revents)
        calls_accept(&inner->mux, inner->calls);
    if (waits[SIGNALS].revents)
        on_children(inner);
    for (const char *body; (body = transport_next(transport, &frame));)
        if (on_frame(inner, &frame, body) < 0)
            return -1;
    return 0;
}

/* The outer side knows what it has sent, some of which may not even have come yet. */
static void tell_of_input(struct inner *inner)
{
    int in_pipe;

    if (ioctl(inner->unread, FIONREAD, &in_pipe) == 0)
        transport_send_value(&inner->mux.transport, FRAME_CONSUMED,
                             (int)(inner->mux.of[STDIN_FILENO].moved - (uint32_t)in_pipe));
}

static int serve(struct inner *inner)
{
    sigset_t all, children;

    sigfillset(&all);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    setsid(); /* a first process may lead one already */
    /* Not dumpable: the command may share this user, and must not trace this process. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
        (inner->signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        (inner->role->is_first && (inner->calls = calls_listen()) < 0))
        return fail_errno("cannot set up the first process behind the wall");
    while (!inner->mux.transport.ended && !has_said_all(inner))
        if (take_turn(inner) < 0)
            return -1;
    tell_of_input(inner);
    return 0;
}

/* What is left running would die of SIGPIPE or SIGHUP, if nobody took its output. */
static void linger(struct inner *inner)
{
    struct pollfd *left = inner->left, *screen = &left[COUNT(outputs) - 1];
    char dropped[PIPE_BUF];

    fd_close(&inner->pty.slave);
    for (;;) {
        bool any = false;

        if (screen->fd >= 0 && kill(-inner->command, 0) < 0) /* gVisor's pty never hangs up */
            fd_close(&screen->fd);
        for (size_t i = 0; i < COUNT(outputs); i++) {
            ssize_t got = left[i].revents ? read(left[i].fd, dropped, sizeof dropped) : 1;

            if (got == 0 || (got < 0 && errno != EAGAIN))
                fd_close(&left[i].fd);
            any |= left[i].fd >= 0;
        }
        if (!any)
            return;
        poll(left, COUNT(outputs), screen->fd < 0 ? -1 : LINGER_MS);
    }
}

int inner_serve(int from, int to, const struct inner_role *role)
{
    struct inner inner = {
        role,          .pty = {-1, -1}, .pipes = {-1, -1, -1}, .unread = -1,
        .signals = -1, .verdict = -1,   .calls = -1,           .left = {{-1}, {-1}, {-1}}};
    struct transport *transport = &inner.mux.transport;

    if (transport_open(transport, from, to) < 0)
        return -1;

    int result = serve(&inner);
    end_all(&inner);
    if (role->settle)
        role->settle();
    if (result < 0)
        transport_send(transport, (struct frame){FRAME_FAILED, 0, (uint16_t)strlen(error_text())},
                       error_text());
    else
        transport_send_value(transport, FRAME_EXITED, inner.status);
    transport_finish(transport);
    mux_close(&inner.mux);
    exec_request_free(&inner.request);
    free(inner.pty.line.data);
    if (role->leaves_running) {
        close(from);
        linger(&inner);
    }
    return result;
}

enum { OWN_LINE = 3 };

static int inner_serve_connection(void *role)
{
    return inner_serve(OWN_LINE, OWN_LINE, role) < 0;
}

int inner_start(int line, const struct inner_role *role)
{
    struct spawn child = {.function = inner_serve_connection,
                          .context = (void *)role,
                          .fds = FDS(SPAWN_NULL, SPAWN_NULL, SPAWN_NULL, [OWN_LINE] = line),
                          .outlives_parent = true};

    return spawn(&child, NULL) < 0 ? -1 : 0;
}

static int become_program(const struct exec_request *request)
{
    if (exec_request_apply(request) < 0)
        return -1;
    execvp(*request->argv.items, request->argv.items);
    inner_decline(errno);
}

int mux_serve(int from, int to, void (*settle)(void))
{
    if (getpid() != 1) /* anywhere else, kill(-1) would be a disaster */
        return fail("the ferry's inner side must be process 1");
    return inner_serve(from, to, &(struct inner_role){become_program, settle, true});
}
