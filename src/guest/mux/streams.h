/*
 * Lanes: one-way flows that share a link. Each has a source on one side and a sink on the other. A
 * source sends only as much as its sink has given credit for, so a reader that is slow holds up its
 * own lane and nothing else. A source says FRAME_END once and a sink FRAME_SHUT; after both, the
 * lane can be used again.
 */
#pragma once

#include "guest/mux/transport.h"

enum {
    /* 0 to 2 are the standard streams */
    LANE_KEYS = 3,
    LANE_SCREEN,
    LANE_CALLS, /* two for each line: see guest/mux/connections.h */
    LINES_MAX = 120,
    LANE_COUNT = LANE_CALLS + 2 * LINES_MAX,
};

struct lane {
    bool is_sink;
    bool is_open;   /* this side has not said its last word, and owns `fd` */
    bool is_wanted; /* the far side has not said its own */
    bool may_block;
    int fd;
    size_t credit;  /* given and not yet used */
    uint32_t moved; /* through `fd`, modulo 2^32 */
    struct bytes held;
    int error; /* why a sink could not write, or 0 */
    /* for a keyboard */
    bool paused;
    char eof;  /* if not 0, what an empty read stands for */
    char last; /* the last byte that was read */
};

struct lanes {
    struct link link;
    struct lane of[LANE_COUNT];
};

enum { LANE_WINDOW = 256 << 10, LANES_WAITS = LINK_WAITS + LANE_COUNT };

/* Both take `fd`. */
void lane_open_source(struct lanes *lanes, int number, int fd);
void lane_open_sink(struct lanes *lanes, int number, int fd);

/* Says this side's last word, if it has not. */
void lane_end(struct lanes *lanes, int number);

static inline bool lane_is_free(const struct lane *lane)
{
    return !lane->is_open && !lane->is_wanted;
}

/* Sends what a source has now, as far as credit goes. With `last`, finding nothing ends it. */
void lane_drain(struct lanes *lanes, int number, bool last);

/* Waits until a sink has written all that it holds; false if it takes none for `patience` ms. */
bool lane_flush(struct lanes *lanes, int number, int patience);

/* Moves bytes between descriptors and the link; frames are then to be had from link_next. */
void lanes_waits(struct lanes *lanes, struct pollfd waits[LANES_WAITS]);
void lanes_move(struct lanes *lanes, const struct pollfd waits[LANES_WAITS]);

/* Takes any frame that its caller does not know. Fails unless it is about a lane, and in turn. */
int lanes_hear(struct lanes *lanes, const struct frame *frame, const char *body);

void lanes_close(struct lanes *lanes);
