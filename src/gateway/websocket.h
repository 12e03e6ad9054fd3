/* Scrubs what a WebSocket server sends, across the frames of each message. */
#pragma once

#include "gateway/buffer.h"

/* All zeroes is the start of a stream. */
struct frames {
    size_t left;          /* of the frame that has begun */
    unsigned char opcode; /* for the next one that is written */
    bool final;
    struct buffer held;
};

/* Moves what it can from `in` to `out`. A long frame may come out as several. -1 if malformed. */
int frames_scrub(struct frames *frames, struct buffer *in, struct buffer *out);
