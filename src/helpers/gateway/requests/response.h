/* A response on its way to the box: with a new head, and scrubbed if its host may know a secret. */
#pragma once

#include "helpers/gateway/secrets/body_filter.h"
#include "helpers/gateway/secrets/broker.h"
#include "helpers/gateway/streams/stream.h"

/* The caller sets the first four fields, counts `received`, and leaves the rest zero. */
struct response_writer {
    struct http_stream *to;
    struct outbound from;
    bool scrubbed;
    bool closes; /* the connection ends with it */
    uint64_t received;
    bool begun, has_sent_head, done; /* the head waits while a short compressed body is gathered */
    struct http head;
    struct scrubber scrubber;
    struct body_filter *filter; /* or NULL */
    bool is_filtering;          /* the filter has more to do with what it has */
    struct buffer body;
};

/* Fails with an error. It marks a response that can have no body as complete. */
int response_put_head(struct response_writer *writer, struct http *response);
void response_put_body(struct response_writer *writer, struct span piece, bool is_last);

/*
 * Filters a piece, and ends the response if it is complete. Returns whether it made progress, or -1
 * with an error.
 */
int response_advance(struct response_writer *writer, const struct http *response);
bool response_needs_more(const struct response_writer *writer);

/*
 * Writes a whole response whose body the gateway made. With no `response`, it is a 200 of `type`.
 */
void response_put_whole(struct response_writer *writer, const struct http *response,
                        const char *type, struct span body);

/* Undoes the Content-Encoding of a whole body, in place. Fails with an error, also past `limit`. */
int response_decode(const struct http *response, struct buffer *body, size_t limit);

void response_writer_free(struct response_writer *writer);
