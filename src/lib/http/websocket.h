/*
 * WebSockets (RFC 6455) with no extensions: the handshake, frames, and a server's message reader.
 */
#pragma once

#include "lib/http/message.h"

enum { WEBSOCKET_MASK_BYTES = 4 };
enum { WEBSOCKET_MESSAGE_MAX = 100 << 20 }; /* as in Chromium's DevTools server */

enum websocket_opcode {
    WEBSOCKET_CONTINUATION = 0,
    WEBSOCKET_TEXT = 1,
    WEBSOCKET_CLOSE = 8, /* this and all above it are control frames */
    WEBSOCKET_PING = 9,
    WEBSOCKET_PONG = 10,
};

bool websocket_is_handshake(const struct http *http);
void websocket_accept(const struct http *http, struct buffer *out); /* the response to one */

/* A frame's header, up to its mask. */
struct websocket_frame {
    enum websocket_opcode opcode;
    bool is_final, is_masked;
    bool is_malformed; /* it sets a reserved bit, or is a control frame with an extended length */
    size_t length;
};

/* Spoils `reader` if the header has not all arrived. */
struct websocket_frame websocket_read_header(struct reader *reader);

/* Adds `payload` to `out` with `mask` applied, which both masks and unmasks. */
void websocket_add_masked(struct buffer *out, const void *payload, size_t length,
                          const unsigned char *mask);

/* These write as a server does. */
void websocket_put_frame(struct buffer *out, enum websocket_opcode opcode, bool is_final,
                         struct span payload);
void websocket_put_text(struct buffer *out, struct span text);

void websocket_put_masked_text(struct buffer *out, struct span text); /* as a client does */

/* The text messages that a server receives. All zeroes is the start of a stream. */
struct websocket_inbox {
    struct buffer message;
    bool is_begun;
};

/*
 * Takes frames from `in`, and answers pings. Returns 1 when `inbox` has a whole message, which the
 * caller takes; 0 if more must arrive; -1 when the stream is over, and its last frame is in `out`.
 */
int websocket_read(struct websocket_inbox *inbox, struct buffer *in, struct buffer *out);
