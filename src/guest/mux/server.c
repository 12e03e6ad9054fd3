#include "guest/mux/server.h"

#include "guest/command.h"
#include "guest/exec_server.h"
#include "guest/mux/keys.h"
#include "guest/mux/lasting.h"
#include "guest/mux/reverse.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/mux/connections.h"
#include "lib/os/spawn.h"
#include "lib/proto/exec_server.h"
#include "lib/tty/job.h"

#include <dirent.h>
#include <grp.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { START_PIPE = 3 }; /* in the child: closed on success, or carries a start_failure */

enum { SOON_MS = 10, LATE_OUTPUT_MS = 200, LINGER_MS = 1000, PIPE_BYTES_MAX = 1 << 20 };

static const int outputs[] = {STDOUT_FILENO, STDERR_FILENO, STREAM_SCREEN};

struct start_failure {
    int reason;
    char text[512]; /* or empty, if the program itself cannot be run */
};

struct mux_server {
    const struct mux_server_role *role;
    struct mux mux;
    struct lasting_call lasting;
    struct exec_request request;
    struct pty pty;
    int pipes[3]; /* this side's ends, until the streams have them */
    int unread;   /* a copy of the command's stdin, if that comes from a file */
    int signals, start_pipe, reverse_listener;
    pid_t command;
    bool started, is_declined, exited, cut_short;
    int status, last_signal;
    int64_t exited_ns;
    /* for each output: its count when the command ended, and a copy of its descriptor */
    uint32_t moved[COUNT(outputs)];
    struct pollfd left[COUNT(outputs)];
};

void mux_server_begin(void)
{
    close(START_PIPE);
}

void mux_server_decline(int reason)
{
    write_all(START_PIPE, &(struct start_failure){reason}, sizeof(struct start_failure));
    _exit(EXIT_ERROR);
}

static void set_signals_and_umask(const struct exec_request *request)
{
    sigset_t blocked;

    sigemptyset(&blocked);
    for (int number = 1; number <= REQUEST_SIGNALS; number++) {
        signal(number, request->head.ignored & signal_bit(number) ? SIG_IGN : SIG_DFL);
        if (request->head.blocked & signal_bit(number))
            sigaddset(&blocked, number);
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    umask(request->head.umask);
}

/* Gives this process the request's limits, user, directory and environment. */
static int apply_request(const struct exec_request *request)
{
    static char *none[] = {NULL};
    uid_t uid = request->head.uid;
    gid_t gid = request->head.gid;

    if (command_limit(request->head.processes, request->head.file_size) < 0)
        return -1;
    if ((getuid() != uid || getgid() != gid) &&
        (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
        return fail_errno("cannot become the box's user");
    if (chdir(request->directory) < 0)
        return fail_errno("cannot enter %s in the box", request->directory);
    environ = request->env.items ?: none;
    return 0;
}

static int take_terminal(void *context)
{
    const struct mux_server *server = context;

    if (server->pty.slave >= 0)
        tcsetpgrp(server->pty.slave, getpid());
    return 0;
}

static int become_command(void *context)
{
    const struct mux_server *server = context;
    struct start_failure failure = {0};

    set_signals_and_umask(&server->request);
    server->role->become(&server->request);
    snprintf(failure.text, sizeof failure.text, "%s", error_text());
    write_all(START_PIPE, &failure, sizeof failure);
    return -1;
}

/* gVisor lets any process open another's pipes through /proc, so an exec server gets sockets. */
static int make_ends(const struct strv *argv, int ends[2])
{
    return argv->count == 2 && text_is(argv->items[1], EXEC_SERVER_OPTION)
               ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
               : pipe2(ends, O_CLOEXEC);
}

/* Returns the command's end. */
static int make_stream(struct mux_server *server, int stream, int previous)
{
    const struct exec_request_head *head = &server->request.head;
    int ends[2];

    if (head->stdio_info.is_terminal[stream])
        return pty_open_slave(&server->pty);
    if (server->role->streams)
        return take_fd(&server->role->streams[stream]);
    if (stream == STDERR_FILENO && head->stdio_info.outputs_are_one)
        return fcntl(previous, F_DUPFD_CLOEXEC, 0);
    if (make_ends(&server->request.argv, ends) < 0)
        return -1;
    server->pipes[stream] = ends[!stream];
    /* Only its owner can open a pipe again, as /dev/stdout. */
    if (fcntl(ends[!stream], F_SETFL, O_NONBLOCK) < 0 ||
        (getuid() == 0 && head->uid && fchown(ends[0], head->uid, head->gid) < 0))
        return -1;
    return ends[!!stream];
}

static int start_command(struct mux_server *server)
{
    int ends[2];

    if (pty_open(&server->pty, &server->request.head) < 0)
        return -1;

    AUTO_FD int in = make_stream(server, STDIN_FILENO, -1);
    AUTO_FD int out = make_stream(server, STDOUT_FILENO, -1);
    AUTO_FD int errors = make_stream(server, STDERR_FILENO, out);
    if (in < 0 || out < 0 || errors < 0 || pipe2(ends, O_CLOEXEC) < 0 ||
        (server->command =
             spawn(&(struct spawn){.function = become_command,
                                   .prepare = take_terminal,
                                   .context = server,
                                   .fds = FDS(in, out, errors, [START_PIPE] = ends[1]),
                                   .group = GROUP_NEW,
                                   .outlives_parent = true},
                   NULL)) < 0)
        return fail_errno("cannot start the command");
    close(ends[1]);
    if (server->request.head.stdio_info.input_is_file)
        server->unread = take_fd(&in);
    server->start_pipe = ends[0];
    return 0;
}

static void open_streams(struct mux_server *server)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (server->pipes[stream] >= 0)
            (stream ? stream_open_source : stream_open_sink)(&server->mux, stream,
                                                             take_fd(&server->pipes[stream]));
    if (server->pty.master < 0)
        return;
    stream_open_sink(&server->mux, STREAM_KEYS, fcntl(server->pty.master, F_DUPFD_CLOEXEC, 0));
    server->mux.of[STREAM_KEYS].paused = true; /* keys_feed empties it */
    stream_open_source(&server->mux, STREAM_SCREEN, fcntl(server->pty.master, F_DUPFD_CLOEXEC, 0));
}

static int on_start_result(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct mux_server *server = context;
    AUTO_FD int fd = take_fd(&server->start_pipe);
    struct start_failure failure = {0};

    if (read(fd, &failure, sizeof failure) > 0) {
        if (*failure.text)
            return fail("%.*s", (int)sizeof failure.text, failure.text);
        transport_send_value(&server->mux.transport, FRAME_NO_PROGRAM, failure.reason);
        server->is_declined = true;
        return 0;
    }
    server->started = true;
    transport_send_value(&server->mux.transport, FRAME_STARTED, server->command);
    open_streams(server);
    lasting_call_begin(&server->lasting, server->pty.master >= 0);
    return 0;
}

/*
 * Also kills processes in groups of their own, as under timeout(1), if there is a /proc to find
 * them in.
 */
static void kill_command(const struct mux_server *server)
{
    DIR *all = server->role->leaves_running ? opendir("/proc") : NULL;

    kill(-server->command, SIGKILL);
    for (struct dirent *entry; all && (entry = readdir(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        pid_t group = pid > 0 && getsid(pid) == getpid() ? getpgid(pid) : 0;

        if (group > 1 && group != getpid())
            kill(-group, SIGKILL);
    }
    if (all)
        closedir(all);
}

static void kill_remaining(const struct mux_server *server)
{
    if (!server->role->is_init) {
        if (server->command > 0 && !server->exited)
            kill_command(server);
        return;
    }
    /* Again each time, since gVisor lets a fork that is under way escape. */
    do
        kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0);
}

static void note_outputs_at_exit(struct mux_server *server)
{
    /* The job in the foreground is hung up on when this process ends. */
    if (server->role->leaves_running && server->pty.slave >= 0)
        tcsetpgrp(server->pty.slave, getpgrp());
    for (size_t i = 0; i < COUNT(outputs); i++) {
        const struct stream *stream = &server->mux.of[outputs[i]];

        server->moved[i] = stream->moved;
        if (server->role->leaves_running && stream->is_open)
            server->left[i] = (struct pollfd){fcntl(stream->fd, F_DUPFD_CLOEXEC, 0), POLLIN};
    }
}

static int on_children(void *context, const struct pollfd *wait)
{
    struct mux_server *server = context;
    struct signalfd_siginfo info;
    int status;

    if (read(wait->fd, &info, sizeof info) < 0)
        return 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
        if (pid != server->command)
            continue;
        if (WIFSTOPPED(status)) {
            stream_drain(&server->mux, STREAM_SCREEN, false);
            transport_send_value(&server->mux.transport, FRAME_STOPPED, 0);
            continue;
        }
        server->exited = true;
        server->status = status;
        server->exited_ns = clock_ns();
        note_outputs_at_exit(server);
        kill_remaining(server);
    }
    return 0;
}

static void pass_signal(struct mux_server *server, int number)
{
    bool to_job;

    server->last_signal = number;
    /* Without the transport's buffers, the command would still be blocked in a write. */
    if (server->exited && ends_a_job(number)) {
        server->status = number;
        server->cut_short = true;
    }
    if (number == SIGKILL && server->started && !server->exited)
        kill_command(server);
    if (!server->started || server->exited || !job_passes(number, &to_job) ||
        (to_job && number != SIGCONT && pty_signal(&server->pty, number) && number != SIGHUP))
        return;
    if (!to_job || kill(-server->command, number) < 0)
        kill(server->command, number);
}

static int enter_as_command(void *context)
{
    const struct exec_request *request = context;

    umask(request->head.umask);
    return apply_request(request);
}

static int start_exec_server(struct mux_server *server, int number)
{
    int transport = connection_take(&server->mux, number, CONNECTIONS_MAX);

    if (transport < 0)
        return -1;
    exec_server_start(transport, enter_as_command, &server->request);
    return 0;
}

static int on_frame(struct mux_server *server, const struct frame *frame, const char *body)
{
    struct winsize size;

    if (lasting_call_receive(&server->lasting, frame, body))
        return 0;
    if (frame->type == FRAME_REQUEST) {
        int whole = exec_request_receive(&server->request, frame, body);

        return whole <= 0 ? whole : start_command(server);
    }
    if (frame->type == FRAME_CONNECT && server->role->is_init && server->started)
        return start_exec_server(server, frame->value);
    if (frame->type == FRAME_SIGNAL)
        pass_signal(server, frame->value);
    else if (frame->type == FRAME_SIZE && frame->length == sizeof size)
        pty_resize(&server->pty, memcpy(&size, body, sizeof size));
    else
        return mux_receive(&server->mux, frame, body);
    return 0;
}

/*
 * Output that arrives after the command has ended is not the command's. But where background
 * processes go on, one may be a moment late with its output, as in `exec > >(tee log)`.
 */
static bool is_output_done(struct mux_server *server)
{
    bool all = server->exited;
    int64_t since_ms = all ? (clock_ns() - server->exited_ns) / NS_PER_MS : 0;
    bool is_late = !server->role->leaves_running || since_ms > LATE_OUTPUT_MS;

    /* Whoever sent the signal waits for the end, and may read nothing more. */
    if (since_ms > LINGER_MS && died_of(server->status, server->last_signal))
        return true;
    for (size_t i = 0; server->exited && i < COUNT(outputs); i++) {
        stream_drain(&server->mux, outputs[i], is_late || outputs[i] == STREAM_SCREEN);
        if (server->mux.of[outputs[i]].moved - server->moved[i] > PIPE_BYTES_MAX)
            stream_end(&server->mux, outputs[i]);
        all &= !server->mux.of[outputs[i]].is_open;
    }
    return all || server->cut_short;
}

static int on_streams(void *context, const struct pollfd *waits)
{
    struct mux_server *server = context;

    /* Echo must be off before a password prompt shows. */
    if (waits[STREAM_SCREEN].revents)
        pty_follow(&server->pty, &server->mux.transport);
    mux_move(&server->mux, waits);
    return 0;
}

static int on_reverse_connection(void *mux, const struct pollfd *wait)
{
    reverse_accept(mux, wait->fd);
    return 0;
}

static int run_once(struct mux_server *server)
{
    struct transport *transport = &server->mux.transport;
    bool keys_wait = keys_feed(&server->pty, &server->mux.of[STREAM_KEYS].held);
    int timeout = server->started ? pty_follow(&server->pty, transport) : -1;
    struct poller poller;
    struct frame frame;

    poller_begin(&poller);
    /* No event tells that a line was read, or that the pty is empty for good. */
    poller_timeout(&poller, server->exited || keys_wait ? SOON_MS : timeout);
    lasting_call_watch(&server->lasting, server->started ? server->command : 0, &poller);
    mux_waits(&server->mux, poller_add_group(&poller, STREAMS_WAITS, on_streams, server));
    poller_add(&poller, server->start_pipe, POLLIN, on_start_result, server);
    if (server->started && reverse_has_room(&server->mux))
        poller_add(&poller, server->reverse_listener, POLLIN, on_reverse_connection, &server->mux);
    if (server->started)
        poller_add(&poller, server->signals, POLLIN, on_children, server);
    if (poller_run(&poller) < 0)
        return -1;
    for (const char *body; (body = transport_next(transport, &frame));)
        if (on_frame(server, &frame, body) < 0)
            return -1;
    if (server->command > 0 && !server->is_declined)
        lasting_call_advance(&server->lasting, server->command);
    else if (server->is_declined && transport->from < 0)
        transport->ended = true;
    if (!server->exited && lasting_call_times_out(&server->lasting))
        kill_command(server);
    return 0;
}

/* The client knows how much it has sent, some of which may not have arrived yet. */
static void report_input_consumed(struct mux_server *server)
{
    int in_pipe;

    if (ioctl(server->unread, FIONREAD, &in_pipe) == 0)
        transport_send_value(&server->mux.transport, FRAME_CONSUMED,
                             (int)(server->mux.of[STDIN_FILENO].moved - (uint32_t)in_pipe));
}

static int serve(struct mux_server *server)
{
    sigset_t all, children;

    sigfillset(&all);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    setsid(); /* a first process may lead one already */
    /* Not dumpable: the command may share this user, and must not trace this process. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
        (server->signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        (server->role->is_init && (server->reverse_listener = reverse_listen()) < 0))
        return fail_errno("cannot set up the first process inside the boundary");
    while (!server->mux.transport.ended && !is_output_done(server))
        if (run_once(server) < 0)
            return -1;
    report_input_consumed(server);
    return 0;
}

/* Reads from those of the outputs that are ready. Returns false if none is open any more. */
static bool discard_some(struct pollfd left[COUNT(outputs)])
{
    char dropped[PIPE_BUF];
    bool any = false;

    for (size_t i = 0; i < COUNT(outputs); i++) {
        ssize_t got = left[i].revents ? read(left[i].fd, dropped, sizeof dropped) : 1;

        if (got == 0 || (got < 0 && errno != EAGAIN))
            fd_close(&left[i].fd);
        any |= left[i].fd >= 0;
    }
    return any;
}

/* Processes left running would die of SIGPIPE or SIGHUP if nobody read their output. */
static void discard_leftover_output(struct mux_server *server)
{
    struct pollfd *left = server->left, *screen = &left[COUNT(outputs) - 1];

    fd_close(&server->pty.slave);
    for (;;) {
        if (screen->fd >= 0 && kill(-server->command, 0) < 0) /* gVisor's pty never hangs up */
            fd_close(&screen->fd);
        if (!discard_some(left))
            return;
        poll(left, COUNT(outputs), screen->fd < 0 ? -1 : LINGER_MS);
    }
}

static int on_waits_after_exit(void *context, const struct pollfd *waits)
{
    struct mux_server *server = context;

    transport_read(&server->mux.transport, waits);
    memcpy(server->left, waits + TRANSPORT_WAITS, sizeof server->left);
    discard_some(server->left);
    return 0;
}

/* Each client of a lasting call is told of its end, until one has released it. */
static void await_release(struct mux_server *server)
{
    struct transport *transport = &server->mux.transport;
    struct lasting_call *call = &server->lasting;
    struct poller poller;
    struct frame frame;

    call->status.left_ms = 0;
    while (call->channel >= 0 && server->exited) {
        poller_begin(&poller);
        lasting_call_watch(call, server->command, &poller);

        struct pollfd *waits = poller_add_group(&poller, TRANSPORT_WAITS + COUNT(outputs),
                                                on_waits_after_exit, server);
        transport_waits(transport, waits);
        memcpy(waits + TRANSPORT_WAITS, server->left, sizeof server->left);
        if (poller_run(&poller) < 0)
            break;
        for (const char *body; (body = transport_next(transport, &frame));)
            lasting_call_receive(call, &frame, body);
        if (lasting_call_advance(call, server->command))
            transport_send_value(transport, FRAME_EXITED, server->status);
    }
    lasting_call_close(call);
    transport->ended |= transport->from < 0;
}

int mux_server_run(int from, int to, const struct mux_server_role *role)
{
    struct mux_server server = {
        role,          .pty = {-1, -1},  .pipes = {-1, -1, -1},  .unread = -1,
        .signals = -1, .start_pipe = -1, .reverse_listener = -1, .left = {{-1}, {-1}, {-1}}};
    struct transport *transport = &server.mux.transport;

    server.lasting = (struct lasting_call){
        &server.mux, role->lasting_channel ? *role->lasting_channel : -1, role->lasting_channel};
    if (transport_open(transport, from, to) < 0)
        return -1;

    int result = serve(&server);
    kill_remaining(&server);
    if (role->before_report)
        role->before_report();
    if (result < 0)
        transport_send(transport, (struct frame){FRAME_FAILED, 0, (uint16_t)strlen(error_text())},
                       error_text());
    else
        transport_send_value(transport, FRAME_EXITED, server.status);
    await_release(&server);
    transport_finish(transport);
    mux_close(&server.mux);
    exec_request_free(&server.request);
    buffer_free(&server.pty.line);
    if (role->leaves_running) {
        fd_close(&transport->from);
        discard_leftover_output(&server);
    }
    return result;
}

enum { CONNECTION_FD = 3, LASTING_FD };

static int serve_connection(void *context)
{
    struct mux_server_role role = *(const struct mux_server_role *)context;
    int channel = LASTING_FD;

    role.lasting_channel = role.lasting_channel ? &channel : NULL;
    return mux_server_run(CONNECTION_FD, CONNECTION_FD, &role) < 0;
}

int mux_server_start(int connection, const struct mux_server_role *role)
{
    int fds[] = {SPAWN_NULL, SPAWN_NULL, SPAWN_NULL, [CONNECTION_FD] = connection,
                 [LASTING_FD] = role->lasting_channel ? *role->lasting_channel : -1};
    struct spawn child = {.function = serve_connection,
                          .context = (void *)role,
                          .fds = {fds, COUNT(fds) - !role->lasting_channel},
                          .outlives_parent = true};

    return spawn(&child, NULL) < 0 ? -1 : 0;
}

int mux_server_exec(const struct exec_request *request)
{
    if (apply_request(request) < 0)
        return -1;
    execvp(*request->argv.items, request->argv.items);
    mux_server_decline(errno);
}

int mux_serve_as_init(int from, int to, void (*before_report)(void))
{
    if (getpid() != 1) /* anywhere else, kill(-1) would be a disaster */
        return fail("the inner side of the mux must be process 1");
    return mux_server_run(from, to,
                          &(struct mux_server_role){mux_server_exec, before_report, true});
}
