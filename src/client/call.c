#include "client/call.h"

#include "lib/base/error.h"
#include "lib/mux/request.h"
#include "lib/mux/streams.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

enum { IDLE_FRAMES_MAX = 1 << 16, EVENTS_A_TURN = 16 };

void call_open(struct call *call, const struct client *client, const char *verb, struct task *task)
{
    *call = (struct call){CALL_IDLE, .task = task, .watch.fd = -1, .streams.transport = {-1, -1}};
    action_open(&call->action, client, verb);
}

static void unwatch(struct call *call)
{
    if (call->task)
        loop_unwatch(&call->watch);
    else
        fd_close(&call->watch.fd);
}

/* Takes `connection`, which may be the -1 of a failure. */
static int watch(struct call *call, int connection)
{
    call->watch.fd = connection;
    if (connection < 0 || !call->task || loop_watch(&call->watch, connection, call->task) == 0)
        return connection < 0 ? -1 : 0;
    fd_close(&call->watch.fd);
    return fail_errno("cannot wait for the box");
}

static void disconnect(struct call *call)
{
    unwatch(call);
    transport_close(&call->streams.transport);
    call->streams.transport = (struct transport){-1, -1};
    buffer_free(&call->streams.found.label);
    call->streams.is_over = true;
    call->phase = CALL_IDLE;
}

static int connect_to_box(struct call *call)
{
    int connection = client_connect(call->action.client, SOCKET_CALLS);

    if (connection < 0)
        return errno == ESRCH ? fail("the box has ended") : fail_errno("cannot reach the box");
    if (watch(call, connection) < 0)
        return -1;
    call->streams.transport.from = call->streams.transport.to = connection;
    call->phase = CALL_RUNNING;
    return 0;
}

static void choose_streams(struct call_streams *streams, bool has_terminal, bool outputs_are_one)
{
    streams->has_terminal = has_terminal;
    streams->input = has_terminal ? STREAM_KEYS : STDIN_FILENO;
    streams->outputs = has_terminal      ? 1U << STREAM_SCREEN
                       : outputs_are_one ? 1U << STDOUT_FILENO
                                         : 1U << STDOUT_FILENO | 1U << STDERR_FILENO;
}

static void queue_request(struct call_streams *streams, const struct call_spec *spec)
{
    bool is = spec->has_terminal;

    choose_streams(streams, is, spec->outputs_are_one);
    if (spec->label)
        call_label_send(&streams->transport,
                        (struct span){(char *)spec->label, strlen(spec->label)}, spec->timeout_ms);
    exec_request_send(
        &streams->transport,
        &(struct exec_spec){spec->argv, spec->env, spec->directory ?: "", .has_own_signals = true,
                            .is_file_op = spec->is_file_op},
        &(struct stdio_info){{is, is, is}, spec->outputs_are_one, .size = spec->size});
}

int call_begin(struct call *call, json_t *fields, const struct call_spec *spec)
{
    const char *name = call->action.client->box.name;

    disconnect(call);
    call->streams = (struct call_streams){{-1, -1}};
    if (spec)
        queue_request(&call->streams, spec);
    if (fields && call->task) {
        call->phase = CALL_RECORDING;
        return watch(call, action_send(&call->action, fields));
    }
    if ((!fields || action_record(&call->action, fields) >= 0) && connect_to_box(call) == 0)
        return 0;
    return errno == ESRCH && name ? fail("box '%s' is ending, or being reset", name) : -1;
}

int call_reattach(struct call *call, int slot)
{
    disconnect(call);
    call->streams = (struct call_streams){{-1, -1}, .reattaches = true};
    transport_send_value(&call->streams.transport, FRAME_REATTACH, slot);
    return connect_to_box(call);
}

void call_release(struct call *call)
{
    struct pollfd waits[TRANSPORT_WAITS];

    if (call->phase != CALL_RUNNING)
        return;
    transport_send_value(&call->streams.transport, FRAME_RELEASE, 0);
    transport_waits(&call->streams.transport, waits);
}

/* The loop must stop watching the connection before action_await closes it. */
static int take_supervisor_reply(struct call *call)
{
    int connection = fcntl(call->watch.fd, F_DUPFD_CLOEXEC, 0);

    unwatch(call);
    return connection < 0 ? fail_errno("cannot wait for the record")
                          : action_await(&call->action, connection);
}

/* Frames */

static void send_value(struct call_streams *streams, enum frame_type type, int stream, size_t value)
{
    transport_send(&streams->transport,
                   (struct frame){(uint8_t)type, (uint8_t)stream, 0, (int32_t)value}, "");
}

static bool is_output(const struct call_streams *streams, int stream)
{
    return stream < STREAM_CONNECTIONS && streams->outputs & 1U << stream;
}

/* Returns false if it is none of the frames that describe a lasting call. */
static bool take_found(struct call_streams *streams, const struct frame *frame, const char *body)
{
    struct call_found *found = &streams->found;

    if (frame->type == FRAME_LABEL && buffer_length(&found->label) < LASTING_LABEL_MAX) {
        buffer_add(&found->label, body, frame->length);
        return true;
    }
    if (frame->type != FRAME_REATTACHED || frame->length != sizeof found->status)
        return false;
    memcpy(&found->status, body, sizeof found->status);
    choose_streams(streams, found->status.has_terminal, false);
    streams->input_ended = found->status.input_ended;
    return true;
}

/* These two return true if the frame makes an event. It stays CALL_FAILED if it is out of turn. */
static bool on_first_frame(struct call_streams *streams, const struct frame *frame,
                           struct call_event *event)
{
    if (streams->reattaches && take_found(streams, frame, event->bytes))
        return false;
    if (frame->type == FRAME_NO_PROGRAM)
        event->kind = CALL_NO_PROGRAM;
    if (frame->type != FRAME_STARTED)
        return true;
    streams->started = true;
    for (int stream = 0; stream < STREAM_CONNECTIONS; stream++)
        if (is_output(streams, stream) && !streams->reattaches)
            send_value(streams, FRAME_CREDIT, stream, STREAM_WINDOW);
    event->kind = CALL_STARTED;
    return true;
}

static bool on_frame(struct call_streams *streams, const struct frame *frame,
                     struct call_event *event)
{
    if (frame->type == FRAME_EXITED) {
        *event = (struct call_event){CALL_EXITED, frame->value & UINT16_MAX};
    } else if (frame->type == FRAME_DATA && is_output(streams, frame->stream)) {
        event->kind = CALL_OUTPUT;
        event->value = frame->stream == STDERR_FILENO ? STDERR_FILENO : STDOUT_FILENO;
        send_value(streams, FRAME_CREDIT, frame->stream, frame->length);
    } else if (frame->type == FRAME_CREDIT && frame->stream == streams->input) {
        streams->credit = MIN(streams->credit + (uint32_t)frame->value, STREAM_WINDOW);
    } else if (frame->type == FRAME_SHUT && frame->stream == streams->input) {
        streams->input_refused = true;
    }
    return event->kind != CALL_FAILED;
}

static const char *next_frame(struct transport *transport, struct frame *frame)
{
    const char *body;

    while (!(body = transport_next(transport, frame)) && !transport->ended) {
        size_t before = buffer_length(&transport->in);

        transport_read(transport, (struct pollfd[TRANSPORT_WAITS]){{.revents = POLLIN}});
        if (buffer_length(&transport->in) == before)
            break;
    }
    return body;
}

/* A box that sends frames without end, none of them an event, must not hold the caller for ever. */
static bool next_event(struct call_streams *streams, struct call_event *event)
{
    struct frame frame;

    for (size_t idle = 0;; idle++) {
        const char *body = next_frame(&streams->transport, &frame);

        if (!body && !streams->transport.ended)
            return false;
        *event = body ? (struct call_event){CALL_FAILED, frame.value, body, frame.length}
                      : (struct call_event){CALL_CUT_OFF};
        if (!body)
            (void)fail("the call was interrupted, possibly because the box ended");
        else if (frame.type == FRAME_FAILED)
            (void)fail("%.*s", (int)frame.length, body);
        else if (idle < IDLE_FRAMES_MAX &&
                 !(streams->started ? on_frame : on_first_frame)(streams, &frame, event))
            continue;
        else if (event->kind == CALL_FAILED)
            (void)fail("the box sent an unexpected message");
        streams->is_over = event->kind >= CALL_EXITED;
        return true;
    }
}

bool call_next(struct call *call, struct call_event *event)
{
    if (call->phase == CALL_RECORDING && call->watch.readable &&
        (take_supervisor_reply(call) < 0 || connect_to_box(call) < 0)) {
        disconnect(call);
        *event = (struct call_event){CALL_FAILED};
        return true;
    }
    if (call->phase != CALL_RUNNING || call->streams.is_over)
        return false;
    /* A box that never stops sending must not hold up the loop's other tasks. */
    if (call->task && ++call->events_in_turn % EVENTS_A_TURN == 0) {
        loop_wake(call->task);
        return false;
    }
    return next_event(&call->streams, event);
}

struct pollfd call_flush(struct call *call)
{
    struct transport *transport = &call->streams.transport;
    struct pollfd waits[TRANSPORT_WAITS];

    if (call->phase != CALL_RUNNING || call->streams.is_over)
        return (struct pollfd){-1};
    transport_waits(transport, waits);
    return (struct pollfd){call->watch.fd,
                           buffer_length(&transport->out) ? POLLIN | POLLOUT : POLLIN};
}

size_t call_write(struct call *call, const void *bytes, size_t length)
{
    struct call_streams *streams = &call->streams;
    size_t taken = 0;

    if (streams->input_refused || streams->input_ended || streams->is_over)
        return length;
    while (taken < length && streams->credit) {
        uint16_t piece = (uint16_t)MIN(MIN(length - taken, streams->credit), FRAME_BODY_MAX);

        transport_send(&streams->transport,
                       (struct frame){FRAME_DATA, (uint8_t)streams->input, piece},
                       (const char *)bytes + taken);
        streams->credit -= piece;
        taken += piece;
    }
    return taken;
}

void call_end_input(struct call *call)
{
    if (!call->streams.input_ended)
        send_value(&call->streams, FRAME_END, call->streams.input, 0);
    call->streams.input_ended = true;
}

void call_signal(struct call *call, int number)
{
    transport_send_value(&call->streams.transport, FRAME_SIGNAL, number);
}

void call_resize(struct call *call, struct winsize size)
{
    transport_send(&call->streams.transport, (struct frame){FRAME_SIZE, 0, sizeof size}, &size);
}

int call_finish(struct call *call, json_t *fields)
{
    disconnect(call);
    if (!fields)
        return 0;
    if (call->task)
        return watch(call, action_send(&call->action, fields));
    return action_record(&call->action, fields) < 0 ? -1 : 0;
}

/* If the outcome cannot be recorded, the end of the run keeps the files that were added. */
bool call_is_finished(struct call *call)
{
    if (call->phase == CALL_IDLE && call->watch.readable)
        unwatch(call);
    return call->phase == CALL_IDLE && call->watch.fd < 0;
}

void call_close(struct call *call)
{
    if (call->phase == CALL_CLOSED)
        return;
    disconnect(call);
    action_close(&call->action);
    *call = (struct call){CALL_CLOSED};
}

int call_exit_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? EXIT_SIGNAL_BASE + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}
