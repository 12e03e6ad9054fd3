/* A response on its way to the box: framed afresh, and scrubbed if its host may know a secret. */
#pragma once

#include "helpers/gateway/connections/sock.h"
#include "helpers/gateway/secrets/broker.h"
#include "helpers/gateway/secrets/compressed.h"

/* The caller sets the first four fields, and leaves the rest zero. */
struct response_writer {
    struct sock *to;
    struct outbound from;
    bool scrubbed;
    bool closes; /* the connection ends with it */
    bool begun, done;
    enum framing framing;
    struct scrubber scrubber;
    struct compressed_body *compressed; /* if the body is compressed and must be scrubbed */
    bool waits; /* a short compressed body is gathered, to learn its length */
    struct buffer head, body;
};

/* These fail with an error. An interim response (1xx) leaves `begun` false. */
int response_put_head(struct response_writer *writer, struct http *response);
void response_put_body(struct response_writer *writer, struct span piece);

/*
 * Decompresses a piece, and ends the response if no more will come. Returns whether it made
 * progress.
 */
int response_advance(struct response_writer *writer, bool is_complete);
bool response_needs_more(const struct response_writer *writer);

/*
 * Writes a whole response whose body the gateway made. With no `response`, it is a 200 of `type`.
 */
void response_put_whole(struct response_writer *writer, const struct http *response,
                        const char *type, struct span body);

/* 1 if the body is compressed in a way that can be decoded here, 0 if it is not; or an error. */
int response_is_compressed(const struct http *response);

void response_writer_free(struct response_writer *writer);

/* These frame a body in either direction. An empty piece is not written. */
void body_put_piece(struct sock *to, enum framing framing, struct span piece);
void body_put_end(struct sock *to, enum framing framing);
