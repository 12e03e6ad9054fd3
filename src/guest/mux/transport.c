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

int link_open(struct link *link, int from, int to)
{
    *link = (struct link){from, to};
    if (never_block(from) < 0 || never_block(to) < 0)
        return fail_errno("cannot use the link through the wall");
    return 0;
}

void link_close(struct link *link)
{
    free(link->in.data);
    free(link->out.data);
}

void link_send(struct link *link, struct frame frame, const void *body)
{
    if (bytes_held(&link->out) > QUEUE_MAX) {
        link->ended = true;
        return;
    }
    bytes_add(&link->out, &frame, sizeof frame);
    bytes_add(&link->out, body, frame.length);
}

void link_tell(struct link *link, enum frame_type type, int value)
{
    link_send(link, (struct frame){.type = (uint8_t)type, .value = value}, "");
}

bool link_is_busy(const struct link *link)
{
    return bytes_held(&link->out) >= BUSY_BYTES;
}

void link_waits(struct link *link, struct pollfd waits[LINK_WAITS])
{
    struct bytes *out = &link->out;
    ssize_t wrote = bytes_held(out) ? write(link->to, out->data + out->start, bytes_held(out)) : 0;

    /* After an error the far side's last words may still be on their way, so reading goes on. */
    if (wrote >= 0 || errno != EAGAIN)
        out->start = wrote < 0 ? out->end : out->start + (size_t)wrote;
    waits[0] = (struct pollfd){link->from, POLLIN};
    waits[1] = (struct pollfd){bytes_held(out) ? link->to : -1, POLLOUT};
}

void link_read(struct link *link, const struct pollfd waits[LINK_WAITS])
{
    struct bytes *in = &link->in;

    if (!waits[0].revents || bytes_held(in) >= READ_ROOM)
        return;

    size_t room = READ_ROOM - bytes_held(in);
    make_room(in, room);

    ssize_t got = read(link->from, in->data + in->end, room);
    if (got > 0)
        in->end += (size_t)got;
    else if (got == 0 || errno != EAGAIN)
        link->ended = true;
}

const char *link_next(struct link *link, struct frame *frame)
{
    struct bytes *in = &link->in;

    if (bytes_held(in) < sizeof *frame)
        return NULL;
    memcpy(frame, in->data + in->start, sizeof *frame);
    if (bytes_held(in) - sizeof *frame < frame->length)
        return NULL;
    in->start += sizeof *frame + frame->length;
    return in->data + in->start - frame->length;
}

void link_finish(struct link *link)
{
    while (!link->ended) {
        struct pollfd waits[LINK_WAITS];

        link->in.start = link->in.end;
        link_waits(link, waits);
        poll(waits, LINK_WAITS, -1);
        link_read(link, waits);
    }
}
