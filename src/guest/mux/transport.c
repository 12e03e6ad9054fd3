#include "guest/mux/transport.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"

#include <fcntl.h>
#include <string.h>

enum {
    READ_ROOM = 2 * (sizeof(struct frame) + FRAME_BODY_MAX),
    BUSY_BYTES = 128 << 10,
    QUEUE_MAX = 16 << 20, /* only an order comes near it */
};

static void make_room(struct bytes *bytes, size_t length)
{
    if (bytes->room - bytes->end >= length)
        return;
    if (bytes->start)
        memmove(bytes->data, bytes->data + bytes->start, bytes_held(bytes));
    bytes->end -= bytes->start;
    bytes->start = 0;
    if (bytes->room - bytes->end < length)
        bytes->data = allocated(realloc(bytes->data, bytes->room = 2 * (bytes->end + length)));
}

void bytes_add(struct bytes *bytes, const void *data, size_t length)
{
    if (!length)
        return;
    make_room(bytes, length);
    memcpy(bytes->data + bytes->end, data, length);
    bytes->end += length;
}

static int never_block(int fd)
{
    return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

int transport_open(struct transport *transport, int from, int to)
{
    *transport = (struct transport){from, to};
    if (never_block(from) < 0 || never_block(to) < 0)
        return fail_errno("cannot use the link through the wall");
    return 0;
}

void transport_close(struct transport *transport)
{
    free(transport->in.data);
    free(transport->out.data);
}

void transport_send(struct transport *transport, struct frame frame, const void *body)
{
    if (bytes_held(&transport->out) > QUEUE_MAX) {
        transport->ended = true;
        return;
    }
    bytes_add(&transport->out, &frame, sizeof frame);
    bytes_add(&transport->out, body, frame.length);
}

void transport_send_value(struct transport *transport, enum frame_type type, int value)
{
    transport_send(transport, (struct frame){.type = (uint8_t)type, .value = value}, "");
}

bool transport_is_busy(const struct transport *transport)
{
    return bytes_held(&transport->out) >= BUSY_BYTES;
}

void transport_waits(struct transport *transport, struct pollfd waits[TRANSPORT_WAITS])
{
    struct bytes *out = &transport->out;
    ssize_t wrote =
        bytes_held(out) ? write(transport->to, out->data + out->start, bytes_held(out)) : 0;

    /* After an error the far side's last words may still be on their way, so reading goes on. */
    if (wrote >= 0 || errno != EAGAIN)
        out->start = wrote < 0 ? out->end : out->start + (size_t)wrote;
    waits[0] = (struct pollfd){transport->from, POLLIN};
    waits[1] = (struct pollfd){bytes_held(out) ? transport->to : -1, POLLOUT};
}

void transport_read(struct transport *transport, const struct pollfd waits[TRANSPORT_WAITS])
{
    struct bytes *in = &transport->in;

    if (!waits[0].revents || bytes_held(in) >= READ_ROOM)
        return;

    size_t room = READ_ROOM - bytes_held(in);
    make_room(in, room);

    ssize_t got = read(transport->from, in->data + in->end, room);
    if (got > 0)
        in->end += (size_t)got;
    else if (got == 0 || errno != EAGAIN)
        transport->ended = true;
}

const char *transport_next(struct transport *transport, struct frame *frame)
{
    struct bytes *in = &transport->in;

    if (bytes_held(in) < sizeof *frame)
        return NULL;
    memcpy(frame, in->data + in->start, sizeof *frame);
    if (bytes_held(in) - sizeof *frame < frame->length)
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
