#include "client/call.h"

#include "lib/base/error.h"
#include "lib/mux/request.h"
#include "lib/mux/streams.h"

#include <sys/param.h>

static void tell(struct client *client, enum frame_type type, int stream, size_t value)
{
    transport_send(&client->transport,
                   (struct frame){(uint8_t)type, (uint8_t)stream, 0, (int32_t)value}, "");
}

void client_open(struct client *client, int line, const struct client_order *order)
{
    bool is = order->has_terminal;

    *client = (struct client){{line, line}, is ? STREAM_KEYS : STDIN_FILENO};
    client->outputs = is                       ? 1U << STREAM_SCREEN
                      : order->outputs_are_one ? 1U << STDOUT_FILENO
                                               : 1U << STDOUT_FILENO | 1U << STDERR_FILENO;
    exec_request_send(
        &client->transport,
        &(struct exec_spec){order->argv, order->env, order->directory ?: "",
                            .has_own_signals = true, .is_file_op = order->is_file_op},
        &(struct stdio_info){{is, is, is}, order->outputs_are_one, .size = order->size});
}

bool client_flush(struct client *client)
{
    struct pollfd waits[TRANSPORT_WAITS];

    transport_waits(&client->transport, waits);
    return buffer_length(&client->transport.out);
}

static bool is_output(const struct client *client, int stream)
{
    return stream < STREAM_CONNECTIONS && client->outputs & 1U << stream;
}

/* These two return true if the frame is news. */
static bool hear_before_start(struct client *client, const struct frame *frame, struct news *news)
{
    if (frame->type == FRAME_NO_PROGRAM)
        news->kind = NEWS_NO_PROGRAM;
    if (frame->type != FRAME_STARTED)
        return true;
    client->started = true;
    for (int stream = 0; stream < STREAM_CONNECTIONS; stream++)
        if (is_output(client, stream))
            tell(client, FRAME_CREDIT, stream, STREAM_WINDOW);
    news->kind = NEWS_STARTED;
    return true;
}

static bool hear(struct client *client, const struct frame *frame, struct news *news)
{
    if (frame->type == FRAME_EXITED) {
        *news = (struct news){NEWS_EXITED, frame->value & UINT16_MAX};
    } else if (frame->type == FRAME_DATA && is_output(client, frame->stream)) {
        news->kind = NEWS_OUTPUT;
        news->value = frame->stream == STDERR_FILENO ? STDERR_FILENO : STDOUT_FILENO;
        tell(client, FRAME_CREDIT, frame->stream, frame->length);
    } else if (frame->type == FRAME_CREDIT && frame->stream == client->input) {
        client->credit = MIN(client->credit + (uint32_t)frame->value, STREAM_WINDOW);
    } else if (frame->type == FRAME_SHUT && frame->stream == client->input) {
        client->input_refused = true;
    }
    return news->kind != NEWS_FAILED;
}

static const char *next_frame(struct client *client, struct frame *frame)
{
    struct transport *transport = &client->transport;
    const char *body;

    while (!(body = transport_next(transport, frame)) && !transport->ended) {
        size_t before = buffer_length(&transport->in);

        transport_read(transport, (struct pollfd[TRANSPORT_WAITS]){{.revents = POLLIN}});
        if (buffer_length(&transport->in) == before)
            break;
    }
    return body;
}

/* A box that sends frames without end, and none of them news, must not hold the caller for ever. */
bool client_next(struct client *client, struct news *news)
{
    enum { IDLE_FRAMES_MAX = 1 << 16 };
    struct frame frame;

    for (size_t idle = 0; !client->is_over; idle++) {
        const char *body = next_frame(client, &frame);

        if (!body && !client->transport.ended)
            return false;
        *news = body ? (struct news){NEWS_FAILED, frame.value, body, frame.length}
                     : (struct news){NEWS_FAILED};
        if (!body)
            (void)fail("the call was cut off, as when the box ends");
        else if (frame.type == FRAME_FAILED)
            (void)fail("%.*s", (int)frame.length, body);
        else if (idle < IDLE_FRAMES_MAX &&
                 !(client->started ? hear : hear_before_start)(client, &frame, news))
            continue;
        else if (news->kind == NEWS_FAILED)
            (void)fail("a message out of turn came from the box");
        client->is_over = news->kind >= NEWS_EXITED;
        return true;
    }
    return false;
}

size_t client_write(struct client *client, const void *bytes, size_t length)
{
    size_t taken = 0;

    if (client->input_refused || client->input_ended || client->is_over)
        return length;
    while (taken < length && client->credit) {
        uint16_t piece = (uint16_t)MIN(MIN(length - taken, client->credit), FRAME_BODY_MAX);

        transport_send(&client->transport,
                       (struct frame){FRAME_DATA, (uint8_t)client->input, piece},
                       (const char *)bytes + taken);
        client->credit -= piece;
        taken += piece;
    }
    return taken;
}

void client_end_input(struct client *client)
{
    if (!client->input_ended)
        tell(client, FRAME_END, client->input, 0);
    client->input_ended = true;
}

void client_signal(struct client *client, int number)
{
    transport_send_value(&client->transport, FRAME_SIGNAL, number);
}

void client_resize(struct client *client, struct winsize size)
{
    transport_send(&client->transport, (struct frame){FRAME_SIZE, 0, sizeof size}, &size);
}

void client_close(struct client *client)
{
    fd_close(&client->transport.from);
    transport_close(&client->transport);
    *client = (struct client){{-1, -1}, .is_over = true};
}
