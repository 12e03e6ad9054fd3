/* Everything that arrives on the transport is untrusted: the box may control the server. */
#include "lib/mux/client.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/tty/job.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { RECHECK_MS = 100, NOTICES_MS = 250 };

struct mux_client {
    const struct exec_spec *request;
    struct mux_command *command;
    struct mux mux;
    struct terminal terminal; /* with no master: the pty is on the far side */
    struct stdio_info stdio_info;
    struct termios saved; /* while it is raw */
    bool wants_raw, is_raw, started, ended;
    int signals, last_signal, status;
    uint32_t keys_noted;
    int64_t notices_ns; /* when to look for more */
};

static int inspect_stdio(struct mux_client *client)
{
    struct stdio_info *stdio_info = &client->stdio_info;
    struct stat in, out, errors;

    if (client->command->passes_streams && !isatty(STDOUT_FILENO))
        return 0;
    if (terminal_open(&client->terminal) < 0)
        return -1;
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        stdio_info->is_terminal[stream] = client->terminal.is_stream[stream];
    stdio_info->outputs_are_one = fstat(STDOUT_FILENO, &out) == 0 &&
                                  fstat(STDERR_FILENO, &errors) == 0 &&
                                  out.st_dev == errors.st_dev && out.st_ino == errors.st_ino;
    stdio_info->input_is_file =
        !client->command->passes_streams && fstat(STDIN_FILENO, &in) == 0 && S_ISREG(in.st_mode);
    tcgetattr(client->terminal.control, &stdio_info->modes);
    ioctl(client->terminal.control, TIOCGWINSZ, &stdio_info->size);
    return 0;
}

/* Gives up stdin and stdout, so that the other end of a pipe sees the command close them. */
static int open_streams(struct mux_client *client)
{
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct mux *mux = &client->mux;

    if ((client->signals = job_take_signals()) < 0)
        return -1;
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        if (client->stdio_info.is_terminal[stream] ||
            (stream == STDERR_FILENO && client->stdio_info.outputs_are_one))
            continue;
        if (!client->command->passes_streams)
            (stream ? stream_open_sink : stream_open_source)(mux, stream,
                                                             fcntl(stream, F_DUPFD_CLOEXEC, 0));
        if (stream == STDOUT_FILENO ||
            (stream == STDIN_FILENO && !client->stdio_info.input_is_file))
            dup2(null, stream);
    }
    if (terminal_is_used(&client->terminal)) {
        stream_open_source(mux, STREAM_KEYS, fcntl(client->terminal.control, F_DUPFD_CLOEXEC, 0));
        stream_open_sink(mux, STREAM_SCREEN, fcntl(client->terminal.out.to, F_DUPFD_CLOEXEC, 0));
        if (client->command->next_notice)
            mux->of[STREAM_SCREEN].through = &client->terminal.status_line;
    }
    return 0;
}

static void set_raw(struct mux_client *client, bool raw)
{
    int control = client->terminal.control;

    if (raw == client->is_raw || (raw && tcgetattr(control, &client->saved) < 0))
        return;

    struct termios modes = client->saved;
    if (raw)
        cfmakeraw(&modes);
    tcsetattr(control, TCSANOW, &modes);
    client->is_raw = raw;
}

static bool is_in_foreground(const struct mux_client *client)
{
    pid_t job = tcgetpgrp(client->terminal.control);

    return job <= 0 || job == getpgrp();
}

/* Returns the longest time to wait: nothing signals that a job was brought to the foreground. */
static int follow_pty(struct mux_client *client)
{
    struct stream *keys = &client->mux.of[STREAM_KEYS];

    if (!keys->is_open)
        return -1;

    bool in_foreground = is_in_foreground(client);
    if (in_foreground)
        set_raw(client, client->wants_raw);
    keys->paused = !in_foreground || !(client->is_raw || client->terminal.is_stream[STDIN_FILENO]);
    keys->eof = (char)(client->is_raw ? 0 : client->stdio_info.modes.c_cc[VEOF]);
    return in_foreground ? -1 : RECHECK_MS;
}

static bool send_size(struct mux_client *client)
{
    struct winsize size;

    if (status_line_size_left(&client->terminal.status_line, client->terminal.control, &size) < 0)
        return false;
    transport_send(&client->mux.transport, (struct frame){FRAME_SIZE, 0, sizeof size}, &size);
    return true;
}

static void show_notices(struct mux_client *client, struct poller *poller)
{
    struct status_line *line = client->mux.of[STREAM_SCREEN].through;
    uint32_t keys = client->mux.of[STREAM_KEYS].moved;

    if (!line || !is_in_foreground(client))
        return;

    int64_t now = clock_ns();
    unsigned rows = line->rows;
    if (client->notices_ns <= now) {
        for (char *text; (text = client->command->next_notice(client->command->context));
             free(text))
            status_line_add(line, text);
        client->notices_ns = now + (int64_t)NOTICES_MS * NS_PER_MS;
    }
    if (keys != client->keys_noted)
        status_line_note_key(line, now);
    client->keys_noted = keys;
    poller_deadline(poller, client->notices_ns);
    poller_deadline(poller, status_line_update(line, now));
    if (line->rows != rows)
        send_size(client);
}

static void restore_terminal(struct mux_client *client)
{
    stream_flush(&client->mux, STREAM_SCREEN, -1);
    status_line_hide(&client->terminal.status_line);
    set_raw(client, false);
}

/* A reader that takes nothing must not keep a signal or a timeout from ending this process. */
static void flush_outputs(struct mux_client *client)
{
    bool was_ended = client->command->was_cut || died_of(client->status, client->last_signal);

    restore_terminal(client);
    for (int stream = STDERR_FILENO; stream; stream--)
        while (!stream_flush(&client->mux, stream, RECHECK_MS) && !was_ended) {
            int number = job_next_signal(client->signals, &client->terminal);

            if ((was_ended = ends_a_job(number)))
                client->status = number;
        }
}

/* A raw terminal has kept such a key from the rest of this process's job, such as a script. */
static bool was_typed(const struct mux_client *client, int key)
{
    char last = client->mux.of[STREAM_KEYS].last;

    return last && (cc_t)last == client->stdio_info.modes.c_cc[key];
}

static int on_signal(void *context, const struct pollfd *wait)
{
    struct mux_client *client = context;
    int number = job_next_signal(wait->fd, &client->terminal);

    /* Not only for SIGWINCH: none comes to a job that is stopped. */
    if (send_size(client) && number == SIGWINCH)
        return 0;
    transport_send_value(&client->mux.transport, FRAME_SIGNAL, client->last_signal = number);
    return 0;
}

/* Whoever reads the file next goes on from where the command stopped. */
static void rewind_input(struct mux_client *client, uint32_t consumed)
{
    struct stream *input = &client->mux.of[STDIN_FILENO];

    input->paused = true;
    if (client->stdio_info.input_is_file)
        lseek(STDIN_FILENO, -(off_t)(input->moved - consumed), SEEK_CUR);
}

static int on_start(struct mux_client *client, const struct frame *frame, const char *body)
{
    if (frame->type == FRAME_NO_PROGRAM && frame->value > 0) {
        client->command->declined = frame->value;
        client->ended = true;
        return 0;
    }
    if (frame->type != FRAME_STARTED)
        return mux_receive(&client->mux, frame, body);
    client->started = true;
    if (client->command->on_started)
        client->command->on_started(client->request, frame->value);
    return open_streams(client);
}

static int on_frame(struct mux_client *client, const struct frame *frame, const char *body)
{
    if (frame->type == FRAME_FAILED)
        return fail("%.*s", (int)frame->length, body);
    if (!client->started)
        return on_start(client, frame, body);
    if (frame->type == FRAME_CONNECT && client->command->on_connect)
        return client->command->on_connect(&client->mux, frame->value);
    if (frame->type == FRAME_RAW) {
        client->wants_raw = frame->value;
    } else if (frame->type == FRAME_STOPPED) {
        restore_terminal(client);
        client->terminal.suspend_typed = was_typed(client, VSUSP);
        job_suspend(&client->terminal);
    } else if (frame->type == FRAME_CONSUMED) {
        rewind_input(client, (uint32_t)frame->value);
    } else if (frame->type == FRAME_EXITED) {
        client->status = frame->value & UINT16_MAX;
        client->ended = true;
    } else {
        return mux_receive(&client->mux, frame, body);
    }
    return 0;
}

static int on_watched(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct mux_client *client = context;

    return client->command->on_readable(&client->mux, client->command->context);
}

static int run_loop(struct mux_client *client)
{
    struct transport *transport = &client->mux.transport;
    struct poller poller;
    struct frame frame;

    transport_waits(transport, poller.waits); /* which sends the request */
    if (client->command->before_reading &&
        client->command->before_reading(client->command->context) < 0)
        return -1;
    while (!client->ended) {
        poller_begin(&poller);
        poller_timeout(&poller, follow_pty(client));
        show_notices(client, &poller);
        if ((client->command->was_cut = transport->ended))
            return fail("the boundary's runtime ended before the command %s",
                        client->started ? "did" : "could start");
        mux_watch(&client->mux, &poller);
        poller_add(&poller, client->signals, POLLIN, on_signal, client);
        if (client->started && client->command->on_readable)
            poller_add(&poller, client->command->watched, POLLIN, on_watched, client);
        if (poller_run(&poller) < 0)
            return -1;
        for (const char *body; !client->ended && (body = transport_next(transport, &frame));)
            if (on_frame(client, &frame, body) < 0)
                return -1;
    }
    return 0;
}

int mux_client_run(int from, int to, const struct exec_spec *request, struct mux_command *command)
{
    struct mux_client client = {request, command, .terminal = TERMINAL_CLOSED, .signals = -1};
    sigset_t broken_pipe, before;

    if (transport_open(&client.mux.transport, from, to) < 0 || inspect_stdio(&client) < 0)
        return -1;
    exec_request_send(&client.mux.transport, request, &client.stdio_info);
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigprocmask(SIG_BLOCK, &broken_pipe, &before);
    /* Such a command starts at once, and may be sent a signal before this process has heard so. */
    AUTO_FD int held_back = command->passes_streams ? job_take_signals() : -1;

    int result = run_loop(&client);
    flush_outputs(&client);
    /* The command has only seen a pipe, which took what it wrote. */
    errno = client.mux.of[STDOUT_FILENO].error;
    if (result == 0 && errno && errno != EPIPE && errno != ECONNRESET)
        result = fail_errno("cannot write the command's output");
    if (command->declined)
        sigprocmask(SIG_SETMASK, &before, NULL);
    if (died_of(client.status, SIGINT) && was_typed(&client, VINTR))
        kill(0, SIGINT);
    mux_close(&client.mux);
    terminal_close(&client.terminal);
    fd_close(&client.signals);
    return result < 0 ? -1 : client.status;
}
