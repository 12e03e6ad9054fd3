/* A relayed WebSocket: scrubs what the server sends, and reads the client's first message. */
#pragma once

#include "helpers/gateway/secrets/scrub.h"
#include "lib/http/websocket.h"

/* All zeroes is the start of a stream. */
struct websocket_filter {
    size_t left;                  /* of the frame that has begun */
    enum websocket_opcode opcode; /* for the next one that is written */
    bool final;
    struct scrubber scrubber;
};

/* Moves what it can from `in` to `out`. A long frame may come out as several. -1 if malformed. */
int websocket_filter_scrub(struct websocket_filter *filter, struct buffer *in, struct buffer *out);

/*
 * Adds the client's next message to `message`, and sets *length to its size in `in`. A control
 * frame counts as an empty message. Returns 1 when it is whole, 0 until then, and -1 if it is not
 * text or is too long.
 */
int websocket_filter_peek(struct span in, struct buffer *message, size_t *length);
