#include "guest/mux/streams.h"

#include "lib/base/error.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>

static void tell(struct lanes *lanes, enum frame_type type, int number, size_t value)
{
    link_send(&lanes->link, (struct frame){(uint8_t)type, (uint8_t)number, 0, (int32_t)value}, "");
}

/* A standard stream is shared with other processes, so it cannot be made non-blocking. */
static bool may_block(int fd)
{
    struct stat status;

    return !(fcntl(fd, F_GETFL) & O_NONBLOCK) && fstat(fd, &status) == 0 &&
           (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

void lane_open_source(struct lanes *lanes, int number, int fd)
{
    lanes->of[number] = (struct lane){.is_open = true, .is_wanted = true, .fd = fd};
}

void lane_open_sink(struct lanes *lanes, int number, int fd)
{
    lanes->of[number] = (struct lane){true, true, true, may_block(fd), fd, LANE_WINDOW};
    tell(lanes, FRAME_CREDIT, number, LANE_WINDOW);
}

void lane_end(struct lanes *lanes, int number)
{
    struct lane *lane = &lanes->of[number];

    if (!lane->is_open)
        return;
    if (number >= LANE_CALLS && lane->is_sink) /* the lane back holds the same socket */
        shutdown(lane->fd, SHUT_WR);
    lane->is_open = false;
    fd_close(&lane->fd);
    free(lane->held.data);
    lane->held = (struct bytes){0};
    tell(lanes, lane->is_sink ? FRAME_SHUT : FRAME_END, number, 0);
}

static bool can_send(const struct lanes *lanes, const struct lane *lane)
{
    return lane->is_open && lane->credit && !lane->paused && !link_is_busy(&lanes->link);
}

/* Returns false if there was nothing to read yet. */
static bool send_some(struct lanes *lanes, int number, bool hung_up)
{
    struct lane *lane = &lanes->of[number];
    char data[FRAME_BODY_MAX];
    ssize_t got = read(lane->fd, data, lane->credit < sizeof data ? lane->credit : sizeof data);

    if (got < 0 && errno == EAGAIN)
        return false;
    if (got == 0 && lane->eof && !hung_up)
        data[got++] = lane->eof;
    if (got <= 0) {
        lane_end(lanes, number);
        return true;
    }
    lane->credit -= (size_t)got;
    lane->moved += (uint32_t)got;
    lane->last = data[got - 1];
    link_send(&lanes->link, (struct frame){FRAME_DATA, (uint8_t)number, (uint16_t)got}, data);
    return true;
}

void lane_drain(struct lanes *lanes, int number, bool last)
{
    while (can_send(lanes, &lanes->of[number]))
        if (!send_some(lanes, number, true)) {
            if (last)
                lane_end(lanes, number);
            return;
        }
}

static bool is_ready(int fd, int patience)
{
    return poll(&(struct pollfd){fd, POLLOUT}, 1, patience) > 0;
}

static void write_some(struct lanes *lanes, int number)
{
    struct lane *lane = &lanes->of[number];
    struct bytes *held = &lane->held;
    ssize_t wrote = 0;

    /* Poll promises room for PIPE_BUF bytes, and no more. */
    while (bytes_held(held) && wrote >= 0 && (!lane->may_block || is_ready(lane->fd, 0))) {
        wrote = write(lane->fd, held->data + held->start,
                      lane->may_block && bytes_held(held) > PIPE_BUF ? PIPE_BUF : bytes_held(held));
        held->start += wrote > 0 ? (size_t)wrote : 0;
        lane->moved += wrote > 0 ? (uint32_t)wrote : 0;
    }
    if (wrote < 0 && errno != EAGAIN)
        lane->error = errno;
    if (lane->error || (!bytes_held(held) && !lane->is_wanted))
        lane_end(lanes, number);
}

bool lane_flush(struct lanes *lanes, int number, int patience)
{
    while (bytes_held(&lanes->of[number].held)) {
        if (!is_ready(lanes->of[number].fd, patience))
            return false;
        write_some(lanes, number);
    }
    return true;
}

static void give_credit(struct lanes *lanes, int number)
{
    struct lane *lane = &lanes->of[number];
    size_t room = LANE_WINDOW - lane->credit - bytes_held(&lane->held);

    if (room < LANE_WINDOW / 2 || !lane->is_wanted)
        return;
    lane->credit += room;
    tell(lanes, FRAME_CREDIT, number, room);
}

void lanes_waits(struct lanes *lanes, struct pollfd waits[LANES_WAITS])
{
    for (int i = 0; i < LANE_COUNT; i++)
        if (lanes->of[i].is_open && lanes->of[i].is_sink)
            give_credit(lanes, i);
    link_waits(&lanes->link, &waits[LANE_COUNT]);
    for (int i = 0; i < LANE_COUNT; i++) {
        const struct lane *lane = &lanes->of[i];

        /* A sink with nothing to write still learns that its reader has gone. */
        if (lane->is_open && lane->is_sink)
            waits[i] =
                (struct pollfd){lane->fd, bytes_held(&lane->held) && !lane->paused ? POLLOUT : 0};
        else
            waits[i] = (struct pollfd){can_send(lanes, lane) ? lane->fd : -1, POLLIN};
    }
}

void lanes_move(struct lanes *lanes, const struct pollfd waits[LANES_WAITS])
{
    for (int i = 0; i < LANE_COUNT; i++) {
        if (!waits[i].revents || !lanes->of[i].is_open)
            continue;
        if (!lanes->of[i].is_sink)
            send_some(lanes, i, waits[i].revents & POLLHUP);
        else if (waits[i].revents == POLLOUT)
            write_some(lanes, i);
        else
            lane_end(lanes, i);
    }
    link_read(&lanes->link, &waits[LANE_COUNT]);
}

static bool sink_hears(struct lanes *lanes, const struct frame *frame, const char *body)
{
    struct lane *lane = &lanes->of[frame->lane];

    if (frame->type == FRAME_END) {
        lane->is_wanted = false;
        if (!bytes_held(&lane->held))
            lane_end(lanes, frame->lane);
        return true;
    }
    if (frame->type != FRAME_DATA || frame->length > lane->credit)
        return false;
    lane->credit -= frame->length;
    if (lane->is_open)
        bytes_add(&lane->held, body, frame->length);
    return true;
}

static bool source_hears(struct lanes *lanes, const struct frame *frame)
{
    struct lane *lane = &lanes->of[frame->lane];

    if (frame->type == FRAME_SHUT) {
        lane->is_wanted = false;
        lane_end(lanes, frame->lane);
        return true;
    }
    if (frame->type != FRAME_CREDIT || (size_t)frame->value > LANE_WINDOW - lane->credit)
        return false;
    lane->credit += (size_t)frame->value;
    return true;
}

int lanes_hear(struct lanes *lanes, const struct frame *frame, const char *body)
{
    if (frame->lane >= LANE_COUNT || !lanes->of[frame->lane].is_wanted ||
        !(lanes->of[frame->lane].is_sink ? sink_hears(lanes, frame, body)
                                         : source_hears(lanes, frame)))
        return fail("a message out of turn came through the wall (type %u)", frame->type);
    return 0;
}

void lanes_close(struct lanes *lanes)
{
    for (int i = 0; i < LANE_COUNT; i++)
        lane_end(lanes, i);
    link_close(&lanes->link);
}
