#include "client/call_run.h"

#include "client/notes.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>

enum { LAST_OUTPUT_MS = 2000 }; /* for a killed job's output to arrive */

struct call_progress {
    struct call *call;
    struct call_io io; /* its input is what is left to write */
    struct call_result *result;
    int64_t deadline_ns; /* or 0 */
    bool is_over;
    char chunk[FRAME_BODY_MAX];
};

static int on_event(struct call_progress *progress, const struct call_event *event)
{
    int taken =
        event->kind == CALL_OUTPUT ? progress->io.on_output(progress->io.context, event) : 0;

    progress->is_over = taken || event->kind >= CALL_EXITED;
    if (taken > 0)
        progress->result->ending = ENDED_ENOUGH;
    else if (event->kind == CALL_EXITED)
        progress->result->status = call_exit_status(event->value);
    else if (event->kind == CALL_NO_PROGRAM)
        *progress->result = (struct call_result){ENDED_NO_PROGRAM, event->value};
    return taken < 0 || event->kind >= CALL_FAILED ? -1 : 0;
}

static void read_input(struct call_progress *progress)
{
    ssize_t got = read(progress->io.input_fd, progress->chunk, sizeof progress->chunk);

    progress->io.input = progress->chunk;
    progress->io.input_length = got > 0 ? (size_t)got : 0;
    if (got <= 0)
        progress->io.input_fd = -1;
}

static void write_input(struct call *call, struct call_io *io)
{
    if (!call->streams.started)
        return;
    if (io->input_length) {
        size_t taken = call_write(call, io->input, io->input_length);

        io->input += taken;
        io->input_length -= taken;
    }
    if (!io->input_length && io->input_fd < 0)
        call_end_input(call);
}

static void time_out(struct call_progress *progress)
{
    progress->is_over =
        progress->result->ending == ENDED_TIMEOUT || !progress->call->streams.started;
    progress->result->ending = ENDED_TIMEOUT;
    progress->deadline_ns = clock_ns() + (int64_t)LAST_OUTPUT_MS * NS_PER_MS;
    if (!progress->is_over)
        call_signal(progress->call, SIGKILL);
}

/* It also runs after each event, so that a flood of them cannot outlast the timeout. */
static void await(struct call_progress *progress, bool may_block)
{
    int64_t left_ms = (progress->deadline_ns - clock_ns()) / NS_PER_MS;
    bool wants_input = progress->call->streams.started && !progress->io.input_length;
    struct pollfd waits[] = {{progress->io.cancel, POLLIN},
                             {wants_input ? progress->io.input_fd : -1, POLLIN},
                             call_flush(progress->call)};

    if (progress->deadline_ns && left_ms <= 0) {
        time_out(progress);
        return;
    }
    poll(waits, COUNT(waits), !may_block ? 0 : progress->deadline_ns ? (int)left_ms : -1);
    if (waits[0].revents) {
        progress->result->ending = ENDED_CANCEL;
        progress->is_over = true;
    } else if (waits[1].revents)
        read_input(progress);
}

int call_run(struct call *call, const struct call_io *io, struct call_result *result)
{
    struct call_progress progress = {
        call, *io, result,
        io->timeout_s > 0 ? clock_ns() + (int64_t)(io->timeout_s * NS_PER_S) : 0};

    *result = (struct call_result){ENDED_EXIT, EXIT_SIGNAL_BASE + SIGKILL};
    signal(SIGPIPE, SIG_IGN);
    while (!progress.is_over) {
        struct call_event event;
        bool has_event = call_next(call, &event);

        if (has_event && on_event(&progress, &event) < 0)
            return -1;
        if (!progress.is_over) {
            write_input(call, &progress.io);
            await(&progress, !has_event);
        }
    }
    return 0;
}

/* A file operation */

struct file_op_output {
    int to;
    char errors[ERROR_MAX / 2];
};

static int on_file_op_output(void *context, const struct call_event *event)
{
    struct file_op_output *output = context;
    size_t used = strlen(output->errors);

    if (event->value == STDERR_FILENO)
        memcpy(output->errors + used, event->bytes,
               MIN(event->length, sizeof output->errors - 1 - used));
    else if (output->to >= 0 && write_all(output->to, event->bytes, event->length) < 0)
        return fail_errno("cannot receive the copied data");
    return 0;
}

int call_run_file_op(struct call *call, int from, int to)
{
    struct file_op_output output = {to};
    struct call_io io = {-1, from, .on_output = on_file_op_output, .context = &output};
    AUTO_STRV struct strv lines = {0};
    struct call_result result;

    if (call_run(call, &io, &result) < 0)
        return -1;
    strv_split(&lines, output.errors, "\n");
    for (size_t i = 0; i + !!result.status < lines.count; i++)
        say_problem("in the box: %s", text_after(lines.items[i], "motte: ") ?: lines.items[i]);
    if (result.status || result.ending != ENDED_EXIT)
        return fail("in the box: %s", lines.count ? lines.items[lines.count - 1] : "it was killed");
    return 0;
}

/* A command with this process's own streams */

static volatile sig_atomic_t timed_connection = -1, is_late;

/* The box kills a command's job when its connection ends. */
static void on_timeout(int number __attribute__((unused)))
{
    is_late = true;
    shutdown(timed_connection, SHUT_RDWR);
}

/* It does not use SIGALRM, which is passed on to the command. */
static int set_timeout(int connection, double seconds)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
    int64_t ns = (int64_t)(seconds * NS_PER_S);
    timer_t timer;

    timed_connection = connection;
    if (seconds > 0 &&
        (signal(SIGRTMIN, on_timeout) == SIG_ERR ||
         timer_create(CLOCK_MONOTONIC, &event, &timer) < 0 ||
         timer_settime(timer, 0, &(struct itimerspec){.it_value = {ns / NS_PER_S, ns % NS_PER_S}},
                       NULL) < 0))
        return fail_errno("cannot set the timeout");
    return 0;
}

/* Sets the error, and returns the exit status. */
static int explain_cut_off(struct client *client)
{
    struct box_end end = client_await_end(client);
    const char *name = client->box.name;

    if (!name)
        (void)fail(end.reason == BOX_RUNNING
                       ? "the command was cut off: a process that served it in run %s was killed"
                       : "the command was cut off, because run %s has ended",
                   client->run.id);
    else if (end.reason == BOX_RUNNING)
        (void)fail("the call was interrupted: its process in box '%s' was killed", name);
    else if (end.reason == BOX_DEADLINE)
        (void)fail("box '%s' has reached its deadline", name);
    else if (end.reason == BOX_LIMIT)
        (void)fail("box '%s' has ended because it reached its %s limit", name, end.limit);
    else
        (void)fail("box '%s' was stopped or reset, or its exec server was killed", name);
    return *end.limit ? end.status : EXIT_ERROR;
}

/* With a terminal it passes Ctrl-C and Ctrl-Z on to the rest of its job, which Landlock forbids. */
static int confine_unless_on_terminal(void *client)
{
    bool has_terminal = isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO);

    return has_terminal ? 0 : client_confine(client, PROFILE_EXEC);
}

static char *next_notice(void *client)
{
    return notes_next_notice(client);
}

int call_run_stdio(struct call *call, struct client *client, const struct exec_spec *spec,
                   double timeout_s)
{
    struct mux_command command = {confine_unless_on_terminal,
                                  notes_can_show_notices() ? next_notice : NULL, client};
    int connection = call->watch.fd;

    if (set_timeout(connection, timeout_s) < 0)
        return say_error();

    int status = mux_client_run(connection, connection, spec, &command);
    timed_connection = -1;
    notes_repeat_notices(client);
    if (command.declined) {
        say_problem("%s: %s", *spec->argv,
                    command.declined == ENOENT ? "command not found in the box"
                                               : strerror(command.declined));
        return exit_status_of_exec(command.declined);
    }
    if (status >= 0)
        return call_exit_status(status);
    status = is_late ? EXIT_TIMEOUT : command.was_cut ? explain_cut_off(client) : EXIT_ERROR;
    say_problem("%s",
                is_late ? "the command was killed because it reached its --timeout" : error_text());
    return status;
}
