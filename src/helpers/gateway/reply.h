/* A response on its way to the box: framed afresh, and scrubbed if its host may know a secret. */
#pragma once

#include "helpers/gateway/broker.h"
#include "helpers/gateway/compressed.h"
#include "helpers/gateway/wire.h"

/* Set the first four, and leave the rest zero. */
struct reply {
    struct wire *to;
    struct outbound from;
    bool scrubbed;
    bool closes; /* the connection ends with it */
    bool begun, done;
    enum framing framing;
    struct scrubbing scrubbing;
    struct packed *packed; /* if it is, and is scrubbed */
    bool waits;            /* a short packed body is gathered, so that it can have its length */
    struct buffer head, body;
};

/* These fail with an error. An interim response (1xx) leaves `begun` false. */
int reply_put_head(struct reply *reply, struct http *response);
void reply_put_body(struct reply *reply, struct span piece);

/* Unpacks a little, and ends the reply if no more will come. Returns whether it got anywhere. */
int reply_advance(struct reply *reply, bool all_has_come);
bool reply_needs_more(const struct reply *reply);

/* All of a reply whose plain body the gateway has written. With no `response`, it has `type`. */
void reply_put_whole(struct reply *reply, const struct http *response, const char *type,
                     struct span body);

/* 1 if the body is packed in a way that can be undone here, 0 if it is plain; or an error. */
int reply_is_packed(const struct http *response);

void reply_free(struct reply *reply);

/* A piece of a body in either direction. An empty one is not written. */
void put_piece(struct wire *to, enum framing framing, struct span piece);
void put_last_piece(struct wire *to, enum framing framing);
