/* All that comes over the link is the word of whatever has the other side of the boundary. */
#include "guest/mux/outer.h"

#include "guest/ask.h"
#include "guest/command.h"
#include "guest/mux/calls.h"
#include "guest/mux/request.h"
#include "lib/base/error.h"
#include "lib/tty/job.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { RECHECK_MS = 100, LAST_SIGNAL = 64 };

struct outer {
    const struct exec_spec *request;
    struct crossing *crossing;
    struct mux mux;
    struct terminal terminal; /* with no master: the pty is on the far side */
    struct stdio_info stdio_info;
    struct termios saved; /* while it is raw */
    bool wants_raw, is_raw, started, ended;
    int signals, last_signal, status;
};

static int look_around(struct outer *outer)
{
    struct stdio_info *stdio_info = &outer->stdio_info;
    struct stat in, out, errors;

    if (terminal_open(&outer->terminal) < 0)
        return -1;
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        stdio_info->is_terminal[stream] = outer->terminal.is_stream[stream];
    stdio_info->outputs_are_one = fstat(STDOUT_FILENO, &out) == 0 &&
                                  fstat(STDERR_FILENO, &errors) == 0 &&
                                  out.st_dev == errors.st_dev && out.st_ino == errors.st_ino;
    stdio_info->input_is_file = fstat(STDIN_FILENO, &in) == 0 && S_ISREG(in.st_mode);
    tcgetattr(outer->terminal.control, &stdio_info->modes);
    ioctl(outer->terminal.control, TIOCGWINSZ, &stdio_info->size);
    return 0;
}

/* Lets go of stdin and stdout, so that the far end of a pipe sees the command close it. */
static int open_streams(struct outer *outer)
{
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct mux *mux = &outer->mux;

    if ((outer->signals = job_take_signals()) < 0)
        return -1;
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        if (outer->stdio_info.is_terminal[stream] ||
            (stream == STDERR_FILENO && outer->stdio_info.outputs_are_one))
            continue;
        (stream ? stream_open_sink : stream_open_source)(mux, stream,
                                                         fcntl(stream, F_DUPFD_CLOEXEC, 0));
        if (stream == STDOUT_FILENO || (stream == STDIN_FILENO && !outer->stdio_info.input_is_file))
            dup2(null, stream);
    }
    if (terminal_is_used(&outer->terminal)) {
        stream_open_source(mux, STREAM_KEYS, fcntl(outer->terminal.control, F_DUPFD_CLOEXEC, 0));
        stream_open_sink(mux, STREAM_SCREEN, fcntl(outer->terminal.out.to, F_DUPFD_CLOEXEC, 0));
    }
    return 0;
}

static void set_raw(struct outer *outer, bool raw)
{
    int control = outer->terminal.control;

    if (raw == outer->is_raw || (raw && tcgetattr(control, &outer->saved) < 0))
        return;

    struct termios modes = outer->saved;
    if (raw)
        cfmakeraw(&modes);
    tcsetattr(control, TCSANOW, &modes);
    outer->is_raw = raw;
}

/* Returns the longest time to wait: nothing signals that a job was brought to the front. */
static int follow_pty(struct outer *outer)
{
    struct stream *keys = &outer->mux.of[STREAM_KEYS];

    if (!keys->is_open)
        return -1;

    pid_t job = tcgetpgrp(outer->terminal.control);
    bool in_front = job <= 0 || job == getpgrp();
    if (in_front)
        set_raw(outer, outer->wants_raw);
    keys->paused = !in_front || !(outer->is_raw || outer->terminal.is_stream[STDIN_FILENO]);
    keys->eof = (char)(outer->is_raw ? 0 : outer->stdio_info.modes.c_cc[VEOF]);
    return in_front ? -1 : RECHECK_MS;
}

static void give_terminal_back(struct outer *outer)
{
    stream_flush(&outer->mux, STREAM_SCREEN, -1);
    set_raw(outer, false);
}

/* A reader that takes nothing must not keep a signal or a timeout from ending this process. */
static void write_out(struct outer *outer)
{
    bool was_ended = outer->crossing->was_cut || died_of(outer->status, outer->last_signal);

    give_terminal_back(outer);
    for (int stream = STDERR_FILENO; stream; stream--)
        while (!stream_flush(&outer->mux, stream, RECHECK_MS) && !was_ended) {
            int number = job_next_signal(outer->signals, &outer->terminal);

            if ((was_ended = ends_a_job(number)))
                outer->status = number;
        }
}

/* A raw terminal has kept such a key from the rest of this process's job, such as a script. */
static bool was_typed(const struct outer *outer, int key)
{
    char last = outer->mux.of[STREAM_KEYS].last;

    return last && (cc_t)last == outer->stdio_info.modes.c_cc[key];
}

static void on_signal(struct outer *outer)
{
    int number = job_next_signal(outer->signals, &outer->terminal);
    struct winsize size;

    /* Not only for SIGWINCH: none comes to a job that is stopped. */
    if (ioctl(outer->terminal.control, TIOCGWINSZ, &size) == 0) {
        transport_send(&outer->mux.transport, (struct frame){FRAME_SIZE, 0, sizeof size}, &size);
        if (number == SIGWINCH)
            return;
    }
    transport_send_value(&outer->mux.transport, FRAME_SIGNAL, outer->last_signal = number);
}

/* Whoever reads the file next goes on from where the command stopped. */
static void give_input_back(struct outer *outer, uint32_t consumed)
{
    struct stream *input = &outer->mux.of[STDIN_FILENO];

    input->paused = true;
    if (outer->stdio_info.input_is_file)
        lseek(STDIN_FILENO, -(off_t)(input->moved - consumed), SEEK_CUR);
}

static int on_start(struct outer *outer, const struct frame *frame, const char *body)
{
    if (frame->type == FRAME_NO_PROGRAM && frame->value > 0) {
        outer->crossing->declined = frame->value;
        outer->ended = true;
        return 0;
    }
    if (frame->type != FRAME_STARTED)
        return mux_receive(&outer->mux, frame, body);
    outer->started = true;
    if (outer->crossing->is_launcher && !outer->request->execs_are_told)
        launcher_report_exec(frame->value, NULL, outer->request->argv);
    return open_streams(outer);
}

static int on_frame(struct outer *outer, const struct frame *frame, const char *body)
{
    if (frame->type == FRAME_FAILED)
        return fail("%.*s", (int)frame->length, body);
    if (!outer->started)
        return on_start(outer, frame, body);
    if (frame->type == FRAME_CALL && outer->crossing->is_launcher)
        return calls_serve_one(&outer->mux, frame->value);
    if (frame->type == FRAME_RAW) {
        outer->wants_raw = frame->value;
    } else if (frame->type == FRAME_STOPPED) {
        give_terminal_back(outer);
        outer->terminal.suspend_typed = was_typed(outer, VSUSP);
        job_suspend(&outer->terminal);
    } else if (frame->type == FRAME_CONSUMED) {
        give_input_back(outer, (uint32_t)frame->value);
    } else if (frame->type == FRAME_EXITED) {
        outer->status = frame->value & UINT16_MAX;
        outer->ended = true;
    } else {
        return mux_receive(&outer->mux, frame, body);
    }
    return 0;
}

static int follow(struct outer *outer)
{
    enum { SIGNALS = STREAMS_WAITS, ALL };
    struct transport *transport = &outer->mux.transport;

    while (!outer->ended) {
        struct pollfd waits[ALL] = {[SIGNALS] = {outer->signals, POLLIN}};
        int timeout = follow_pty(outer);
        struct frame frame;

        if ((outer->crossing->was_cut = transport->ended))
            return fail("the wall's runtime ended before the command %s",
                        outer->started ? "did" : "could start");
        mux_waits(&outer->mux, waits);
        poll(waits, ALL, timeout);
        mux_move(&outer->mux, waits);
        if (waits[SIGNALS].revents)
            on_signal(outer);
        for (const char *body; !outer->ended && (body = transport_next(transport, &frame));)
            if (on_frame(outer, &frame, body) < 0)
                return -1;
    }
    return 0;
}

int outer_run(int from, int to, const struct exec_spec *request, struct crossing *crossing)
{
    struct outer outer = {request, crossing, .terminal = TERMINAL_CLOSED, .signals = -1};
    sigset_t broken_pipe, before;

    if (transport_open(&outer.mux.transport, from, to) < 0 || look_around(&outer) < 0)
        return -1;
    exec_request_send(&outer.mux.transport, request, &outer.stdio_info);
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigprocmask(SIG_BLOCK, &broken_pipe, &before);

    int result = follow(&outer);
    write_out(&outer);
    /* The command has only seen a pipe, which took what it wrote. */
    errno = outer.mux.of[STDOUT_FILENO].error;
    if (result == 0 && errno && errno != EPIPE && errno != ECONNRESET)
        result = fail_errno("cannot write the command's output");
    if (crossing->declined)
        sigprocmask(SIG_SETMASK, &before, NULL);
    if (died_of(outer.status, SIGINT) && was_typed(&outer, VINTR))
        kill(0, SIGINT);
    mux_close(&outer.mux);
    terminal_close(&outer.terminal);
    fd_close(&outer.signals);
    return result < 0 ? -1 : outer.status;
}

int mux_launch(int from, int to, const struct exec_spec *request)
{
    struct crossing crossing = {.is_launcher = true};
    int status = outer_run(from, to, request, &crossing);

    if (status < 0 || !crossing.declined)
        return status;
    launcher_report_no_program(crossing.declined);
    return W_EXITCODE(exit_status_of_exec(crossing.declined), 0);
}

void mux_exit_like(int status)
{
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    sigset_t one;

    if (!number)
        _exit(WEXITSTATUS(status));
    /* No process ends by a signal that only stops it. */
    if (number <= LAST_SIGNAL && (number < SIGSTOP || number > SIGTTOU)) {
        prctl(PR_SET_DUMPABLE, 0); /* a core of this process would only mislead */
        signal(number, SIG_DFL);
        kill(getpid(), number);
        sigemptyset(&one);
        sigaddset(&one, number);
        sigprocmask(SIG_UNBLOCK, &one, NULL);
    }
    _exit(EXIT_SIGNAL_BASE + number);
}
