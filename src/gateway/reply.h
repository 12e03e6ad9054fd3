/* A response on its way to the box: framed afresh, and from a brokered host unpacked and scrubbed.
 */
#pragma once

#include "gateway/http.h"
#include "gateway/wire.h"

#include <zlib.h>

/* Set `to`, `scrubbed`, `from` and perhaps `closes`, and leave the rest zero. */
struct reply {
    struct wire *to;
    bool scrubbed;
    const struct endpoint *from;
    bool begun, done;
    bool closes; /* the connection ends with it */
    enum framing framing;
    z_stream *inflater;
    bool inflating;       /* it is in the middle of a stream */
    struct buffer packed; /* waits for the inflater */
    struct buffer held;   /* waits for the scrubber */
};

/* These fail with an error. An interim response (1xx) leaves `begun` false. */
int reply_put_head(struct reply *reply, const struct http *request, struct http *response);
void reply_put_body(struct reply *reply, struct span piece);

/* Unpacks a little, and ends the reply if no more will come. Returns whether it got anywhere. */
int reply_advance(struct reply *reply, bool all_has_come);

void reply_free(struct reply *reply);

/* A piece of a body in either direction. An empty one is not written. */
void put_piece(struct wire *to, enum framing framing, struct span piece);
void put_last_piece(struct wire *to, enum framing framing);
