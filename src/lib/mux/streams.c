#include "lib/mux/streams.h"

#include "lib/base/error.h"
#include "lib/tty/status_line.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>

static void send_control(struct mux *mux, enum frame_type type, int number, size_t value)
{
    transport_send(&mux->transport,
                   (struct frame){(uint8_t)type, (uint8_t)number, 0, (int32_t)value}, "");
}

/* A standard stream is shared with other processes, so it cannot be made non-blocking. */
static bool may_block(int fd)
{
    struct stat status;

    return !(fcntl(fd, F_GETFL) & O_NONBLOCK) && fstat(fd, &status) == 0 &&
           (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

void stream_open_source(struct mux *mux, int number, int fd)
{
    mux->of[number] = (struct stream){.is_open = true, .is_wanted = true, .fd = fd};
}

void stream_open_sink(struct mux *mux, int number, int fd)
{
    mux->of[number] = (struct stream){true, true, true, may_block(fd), fd, STREAM_WINDOW};
    send_control(mux, FRAME_CREDIT, number, STREAM_WINDOW);
}

void stream_end(struct mux *mux, int number)
{
    struct stream *stream = &mux->of[number];

    if (!stream->is_open)
        return;
    if (number >= STREAM_CONNECTIONS && stream->is_sink) /* the stream back holds the same socket */
        shutdown(stream->fd, SHUT_WR);
    stream->is_open = false;
    fd_close(&stream->fd);
    buffer_free(&stream->held);
    send_control(mux, stream->is_sink ? FRAME_SHUT : FRAME_END, number, 0);
}

static bool can_send(const struct mux *mux, const struct stream *stream)
{
    return stream->is_open && stream->credit && !stream->paused &&
           !transport_is_busy(&mux->transport);
}

/* Returns false if there was nothing to read yet. */
static bool send_some(struct mux *mux, int number, bool hung_up)
{
    struct stream *stream = &mux->of[number];
    char data[FRAME_BODY_MAX];
    ssize_t got =
        read(stream->fd, data, stream->credit < sizeof data ? stream->credit : sizeof data);

    if (got < 0 && errno == EAGAIN)
        return false;
    if (got == 0 && stream->eof && !hung_up)
        data[got++] = stream->eof;
    if (got <= 0) {
        stream_end(mux, number);
        return true;
    }
    stream->credit -= (size_t)got;
    stream->moved += (uint32_t)got;
    if (stream->copy)
        buffer_add(stream->copy, data, (size_t)got);
    stream->last = data[got - 1];
    transport_send(&mux->transport, (struct frame){FRAME_DATA, (uint8_t)number, (uint16_t)got},
                   data);
    return true;
}

void stream_drain(struct mux *mux, int number, bool last)
{
    while (can_send(mux, &mux->of[number]))
        if (!send_some(mux, number, true)) {
            if (last)
                stream_end(mux, number);
            return;
        }
}

static bool is_ready(int fd, int timeout)
{
    return poll(&(struct pollfd){fd, POLLOUT}, 1, timeout) > 0;
}

static void write_some(struct mux *mux, int number)
{
    struct stream *stream = &mux->of[number];
    struct buffer *held = &stream->held;
    ssize_t wrote = 0;

    /* Poll promises room for PIPE_BUF bytes, and no more. */
    while (buffer_length(held) && wrote >= 0 && (!stream->may_block || is_ready(stream->fd, 0))) {
        const char *bytes = held->data + held->start;
        size_t length =
            stream->may_block && buffer_length(held) > PIPE_BUF ? PIPE_BUF : buffer_length(held);

        wrote = stream->through ? status_line_write(stream->through, bytes, length)
                                : write(stream->fd, bytes, length);
        held->start += wrote > 0 ? (size_t)wrote : 0;
        stream->moved += wrote > 0 ? (uint32_t)wrote : 0;
    }
    if (wrote < 0 && errno != EAGAIN)
        stream->error = errno;
    if (stream->error || (!buffer_length(held) && !stream->is_wanted))
        stream_end(mux, number);
}

bool stream_flush(struct mux *mux, int number, int timeout)
{
    while (buffer_length(&mux->of[number].held)) {
        if (!is_ready(mux->of[number].fd, timeout))
            return false;
        write_some(mux, number);
    }
    return true;
}

static void give_credit(struct mux *mux, int number)
{
    struct stream *stream = &mux->of[number];
    size_t room = STREAM_WINDOW - stream->credit - buffer_length(&stream->held);

    if (room < STREAM_WINDOW / 2 || !stream->is_wanted)
        return;
    stream->credit += room;
    send_control(mux, FRAME_CREDIT, number, room);
}

void mux_waits(struct mux *mux, struct pollfd waits[STREAMS_WAITS])
{
    for (int i = 0; i < STREAM_COUNT; i++)
        if (mux->of[i].is_open && mux->of[i].is_sink)
            give_credit(mux, i);
    transport_waits(&mux->transport, &waits[STREAM_COUNT]);
    for (int i = 0; i < STREAM_COUNT; i++) {
        const struct stream *stream = &mux->of[i];

        /* A sink with nothing to write still learns that its reader has gone. */
        if (stream->is_open && stream->is_sink)
            waits[i] = (struct pollfd){
                stream->fd, buffer_length(&stream->held) && !stream->paused ? POLLOUT : 0};
        else
            waits[i] = (struct pollfd){can_send(mux, stream) ? stream->fd : -1, POLLIN};
    }
}

void mux_move(struct mux *mux, const struct pollfd waits[STREAMS_WAITS])
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (!waits[i].revents || !mux->of[i].is_open)
            continue;
        if (!mux->of[i].is_sink)
            send_some(mux, i, waits[i].revents & POLLHUP);
        else if (waits[i].revents == POLLOUT)
            write_some(mux, i);
        else
            stream_end(mux, i);
    }
    transport_read(&mux->transport, &waits[STREAM_COUNT]);
}

static int on_ready(void *mux, const struct pollfd *waits)
{
    mux_move(mux, waits);
    return 0;
}

void mux_watch(struct mux *mux, struct poller *poller)
{
    mux_waits(mux, poller_add_group(poller, STREAMS_WAITS, on_ready, mux));
}

static bool sink_receive(struct mux *mux, const struct frame *frame, const char *body)
{
    struct stream *stream = &mux->of[frame->stream];

    if (frame->type == FRAME_END) {
        stream->is_wanted = false;
        if (!buffer_length(&stream->held))
            stream_end(mux, frame->stream);
        return true;
    }
    if (frame->type != FRAME_DATA || frame->length > stream->credit)
        return false;
    stream->credit -= frame->length;
    if (stream->is_open)
        buffer_add(&stream->held, body, frame->length);
    return true;
}

static bool source_receive(struct mux *mux, const struct frame *frame)
{
    struct stream *stream = &mux->of[frame->stream];

    if (frame->type == FRAME_SHUT) {
        stream->is_wanted = false;
        stream_end(mux, frame->stream);
        return true;
    }
    if (frame->type != FRAME_CREDIT || (size_t)frame->value > STREAM_WINDOW - stream->credit)
        return false;
    stream->credit += (size_t)frame->value;
    return true;
}

int mux_receive(struct mux *mux, const struct frame *frame, const char *body)
{
    if (frame->stream >= STREAM_COUNT || !mux->of[frame->stream].is_wanted ||
        !(mux->of[frame->stream].is_sink ? sink_receive(mux, frame, body)
                                         : source_receive(mux, frame)))
        return fail("an unexpected message came across the boundary (type %u)", frame->type);
    return 0;
}

void mux_close(struct mux *mux)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        stream_end(mux, i);
    transport_close(&mux->transport);
}
