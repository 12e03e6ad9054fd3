/* The server's side of a WebSocket (RFC 6455), with no extensions, and who may have one. */
#pragma once

#include "lib/http/message.h"

enum { AGENT_MESSAGE_MAX = 100 << 20 }; /* as in Chromium's own server */

enum admission { ADMIT_SOCKET, ADMIT_VERSION, ADMIT_NOBODY };

/* What a request is for. For ADMIT_NOBODY the whole refusal is then in `out`. */
enum admission websocket_admit(const struct http *http, const char *token, struct buffer *out);

void websocket_accept(const struct http *http, struct buffer *out);
void websocket_put_answer(struct buffer *out, unsigned status, const char *type, const char *body);

/* All zeroes is the start of a stream. */
struct inbox {
    struct buffer message;
    bool is_begun;
};

/*
 * Takes frames from `in`, and answers pings. Returns 1 when `inbox` has a whole message, which the
 * caller takes; 0 if more must come; -1 when the stream is over, and its last frame is in `out`.
 */
int websocket_read(struct inbox *inbox, struct buffer *in, struct buffer *out);

void websocket_put_text(struct buffer *out, struct span text);
