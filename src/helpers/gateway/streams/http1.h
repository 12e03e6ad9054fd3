/* HTTP/1 on a socket: one stream at a time, whose task has the socket until it closes. */
#pragma once

#include "helpers/gateway/connections/dial.h"
#include "helpers/gateway/streams/stream.h"

/* The caller sets `sock`, `owner` and `dial`, and leaves the rest zero. */
struct http1 {
    struct http_stream stream;
    struct sock *sock;
    struct task *owner;      /* has the socket between streams, and is woken when one closes */
    const struct dial *dial; /* that reached the server; NULL towards the box */
    bool is_open;
    bool closes; /* no stream may follow */
    bool has_begun, has_ended;
    enum framing framing; /* of what is written */
};

struct http_stream *http1_open(struct http1 *http1, struct task *task);

/* The socket beneath a stream that has switched to another protocol. */
struct sock *http1_sock(struct http_stream *stream);
