/* The frames of a WebSocket: scrubbing what a server sends, and reading a client's first message.
 */
#pragma once

#include "helpers/gateway/scrub.h"
#include "lib/http/websocket.h"

/* All zeroes is the start of a stream. */
struct frames {
    size_t left;                  /* of the frame that has begun */
    enum websocket_opcode opcode; /* for the next one that is written */
    bool final;
    struct scrubbing scrubbing;
};

/* Moves what it can from `in` to `out`. A long frame may come out as several. -1 if malformed. */
int frames_scrub(struct frames *frames, struct buffer *in, struct buffer *out);

/*
 * Adds a client's next message to `message`, and says in *length how much of `in` it takes up. A
 * control frame counts as an empty one. -1 if it is no text, or is long; 0 until it is whole.
 */
int frames_peek(struct span in, struct buffer *message, size_t *length);
