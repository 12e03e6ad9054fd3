#include "guest/mux/lasting.h"

#include "lib/base/clock.h"
#include "lib/mux/request.h"
#include "lib/os/channel.h"

#include <sys/param.h>

enum { KEPT_BYTES = STREAM_WINDOW * 3 / 4, TICK_MS = 1000 };

static bool is_source(const struct lasting_call *call, int number)
{
    return call->mux->of[number].copy;
}

static bool is_detached(const struct lasting_call *call)
{
    return call->mux->transport.from < 0;
}

void lasting_call_begin(struct lasting_call *call, bool has_terminal)
{
    for (int number = 0; call->is_lasting && number < STREAM_CONNECTIONS; number++)
        if (call->mux->of[number].is_open && !call->mux->of[number].is_sink)
            call->mux->of[number].copy = &call->unconfirmed[number];
    call->status.has_terminal = has_terminal;
    call->counted_ns = clock_ns();
}

bool lasting_call_receive(struct lasting_call *call, const struct frame *frame, const char *body)
{
    if (!call->is_lasting)
        return false;
    if (frame->type == FRAME_CREDIT && frame->stream < STREAM_CONNECTIONS)
        buffer_take(&call->unconfirmed[frame->stream], (size_t)frame->value);
    if (frame->type == FRAME_LABEL && buffer_length(&call->label) < LASTING_LABEL_MAX) {
        buffer_add(&call->label, body, frame->length);
        call->status.left_ms = (uint32_t)frame->value;
    }
    if (frame->type == FRAME_RELEASE)
        lasting_call_close(call);
    return frame->type == FRAME_LABEL || frame->type == FRAME_RELEASE;
}

static void make_room(struct lasting_call *call)
{
    for (int number = 0; number < STREAM_CONNECTIONS; number++) {
        struct buffer *kept = &call->unconfirmed[number];

        if (buffer_length(kept) > KEPT_BYTES)
            call->status.missed += buffer_take(kept, buffer_length(kept) - KEPT_BYTES).length;
        if (is_source(call, number))
            call->mux->of[number].credit = STREAM_WINDOW - buffer_length(kept);
    }
}

static int note_caller(void *context, const struct pollfd *wait __attribute__((unused)))
{
    ((struct lasting_call *)context)->has_caller = true;
    return 0;
}

void lasting_call_watch(struct lasting_call *call, pid_t command, struct poller *poller)
{
    if (!call->is_lasting || !command)
        return;
    if (is_detached(call))
        make_room(call);
    poller_add(poller, call->channel, POLLIN, note_caller, call);
    if (call->status.left_ms)
        poller_timeout(poller,
                       is_detached(call) ? (int)MIN(call->status.left_ms, TICK_MS) : TICK_MS);
}

/* `connection` may be -1. */
static void replace_transport(struct lasting_call *call, int connection)
{
    struct transport *transport = &call->mux->transport;

    fd_close(&transport->from);
    transport_close(transport);
    *transport = (struct transport){connection, connection};
}

static void greet(struct lasting_call *call, pid_t command)
{
    struct transport *transport = &call->mux->transport;
    uint8_t number = call->status.has_terminal ? STREAM_KEYS : STDIN_FILENO;
    const struct stream *input = &call->mux->of[number];

    make_room(call);
    call->status.input_ended = !input->is_wanted;
    call_label_send(transport, buffer_span(&call->label), 0);
    transport_send(transport, (struct frame){FRAME_REATTACHED, 0, sizeof call->status},
                   &call->status);
    call->status.missed = 0;
    transport_send_value(transport, FRAME_STARTED, command);
    transport_send(
        transport,
        (struct frame){input->is_open ? FRAME_CREDIT : FRAME_SHUT, number, 0, (int)input->credit},
        "");
    for (int output = 0; output < STREAM_CONNECTIONS; output++) {
        struct span kept = buffer_span(&call->unconfirmed[output]);

        for (size_t at = 0; at < kept.length; at += FRAME_BODY_MAX)
            transport_send(transport,
                           (struct frame){FRAME_DATA, (uint8_t)output,
                                          (uint16_t)MIN(kept.length - at, FRAME_BODY_MAX)},
                           kept.data + at);
    }
}

/* The exec server is gone if this is a copy of a microvm. The command goes on there all the same.
 */
bool lasting_call_advance(struct lasting_call *call, pid_t command)
{
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX] = {-1, -1, -1, -1};
    struct message message;

    if (!call->is_lasting)
        return false;
    if (call->mux->transport.ended)
        replace_transport(call, -1);
    if (!call->has_caller)
        return false;
    call->has_caller = false;
    if (channel_receive(call->channel, &message, fds) == 0)
        fd_close(&call->channel);
    if (*fds < 0)
        return false;
    replace_transport(call, take_fd(fds));
    call->status.slot = (uint8_t)message.value;
    greet(call, command);
    return true;
}

/* A turn that took much longer than a tick was spent in a paused box, and that does not count. */
bool lasting_call_times_out(struct lasting_call *call)
{
    if (!call->is_lasting || !call->status.left_ms || !call->counted_ns)
        return false;

    int64_t passed_ms = (clock_ns() - call->counted_ns) / NS_PER_MS;
    int64_t left_ms = call->status.left_ms - (passed_ms > 2 * TICK_MS ? TICK_MS : passed_ms);
    call->counted_ns += passed_ms * NS_PER_MS;
    call->status.has_timed_out = left_ms <= 0 && is_detached(call);
    call->status.left_ms = (uint32_t)MAX(left_ms, !call->status.has_timed_out);
    return call->status.has_timed_out;
}

void lasting_call_close(struct lasting_call *call)
{
    call->is_lasting = false;
    fd_close(&call->channel);
    buffer_free(&call->label);
    for (int number = 0; number < STREAM_CONNECTIONS; number++) {
        call->mux->of[number].copy = NULL;
        buffer_free(&call->unconfirmed[number]);
    }
}
