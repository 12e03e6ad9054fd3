#include "lib/mux/transport.h"

#include "lib/base/error.h"

#include <fcntl.h>
#include <string.h>

enum {
    READ_ROOM = 2 * (sizeof(struct frame) + FRAME_BODY_MAX),
    BUSY_BYTES = 128 << 10,
    QUEUE_MAX = 16 << 20, /* only a request comes near it */
};

static int never_block(int fd)
{
    return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

int transport_open(struct transport *transport, int from, int to)
{
    *transport = (struct transport){from, to};
    if (never_block(from) < 0 || never_block(to) < 0)
        return fail_errno("cannot use the transport across the boundary");
    return 0;
}

void transport_close(struct transport *transport)
{
    buffer_free(&transport->in);
    buffer_free(&transport->out);
}

void transport_send(struct transport *transport, struct frame frame, const void *body)
{
    if (buffer_length(&transport->out) > QUEUE_MAX) {
        transport->ended = true;
        return;
    }
    buffer_add(&transport->out, &frame, sizeof frame);
    buffer_add(&transport->out, body, frame.length);
}

void transport_send_value(struct transport *transport, enum frame_type type, int value)
{
    transport_send(transport, (struct frame){.type = (uint8_t)type, .value = value}, "");
}

bool transport_is_busy(const struct transport *transport)
{
    return buffer_length(&transport->out) >= BUSY_BYTES;
}

void transport_waits(struct transport *transport, struct pollfd waits[TRANSPORT_WAITS])
{
    struct buffer *out = &transport->out;
    ssize_t wrote =
        buffer_length(out) ? write(transport->to, out->data + out->start, buffer_length(out)) : 0;

    /* After an error the peer's last frames may still be on their way, so reading goes on. */
    if (wrote >= 0 || errno != EAGAIN)
        out->start = wrote < 0 ? out->end : out->start + (size_t)wrote;
    waits[0] = (struct pollfd){transport->from, POLLIN};
    waits[1] = (struct pollfd){buffer_length(out) ? transport->to : -1, POLLOUT};
}

void transport_read(struct transport *transport, const struct pollfd waits[TRANSPORT_WAITS])
{
    struct buffer *in = &transport->in;

    if (!waits[0].revents || buffer_length(in) >= READ_ROOM)
        return;

    size_t room = READ_ROOM - buffer_length(in);
    ssize_t got = read(transport->from, buffer_reserve(in, room), room);
    if (got > 0) {
        in->end += (size_t)got;
    } else if (got == 0 || errno != EAGAIN) {
        transport->ended = true;
    } else { /* idle, and a frontend may have thousands of those */
        buffer_free_if_empty(in);
        buffer_free_if_empty(&transport->out);
    }
}

const char *transport_next(struct transport *transport, struct frame *frame)
{
    struct buffer *in = &transport->in;

    if (buffer_length(in) < sizeof *frame)
        return NULL;
    memcpy(frame, in->data + in->start, sizeof *frame);
    if (buffer_length(in) - sizeof *frame < frame->length)
        return NULL;
    in->start += sizeof *frame + frame->length;
    return in->data + in->start - frame->length;
}

void transport_finish(struct transport *transport)
{
    while (!transport->ended) {
        struct pollfd waits[TRANSPORT_WAITS];

        transport->in.start = transport->in.end;
        transport_waits(transport, waits);
        poll(waits, TRANSPORT_WAITS, -1);
        transport_read(transport, waits);
    }
}
