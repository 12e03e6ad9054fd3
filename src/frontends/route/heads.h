/* The heads that the router passes on, each built anew. Pure. */
#pragma once

#include "lib/http/message.h"
#include "lib/http/routed.h"

#define STREAM_TYPE "application/connect+json"

bool head_is_stream(const struct http *message);

/* Why a server refused. Of several refusals, the client gets the one that comes last here. */
enum server_refusal { NOT_REFUSED, REFUSED_DRAINING, REFUSED_ABSENT, REFUSED_QUOTA, REFUSED_FULL };

enum server_refusal head_refusal(const struct http *response);

bool head_asks_for_websocket(const struct http *request);

struct head_options {
    const char *client; /* its address */
    bool is_secure, is_only_existing;
};

/* If the body has not all come, the server is asked to say `100 Continue` when it wants it. */
void head_put_request(struct buffer *out, const struct http *request, struct head_options options);

/* For the sandbox `id`. It has the request's key, since a server queues few claims without one. */
void head_put_claim(struct buffer *out, const struct http *request, const char *id);

/* How the body of this response is framed toward the client. */
enum framing head_framing(const struct http *request, const struct http *response);
void head_put_response(struct buffer *out, const struct http *request, const struct http *response,
                       bool closes);

/* Where a stream of the Connect protocol is, so that an error can be put between its messages. */
struct envelope_position {
    unsigned lead_bytes; /* of a message's flag and length, that have passed */
    uint32_t left;
    bool has_ended;
};

enum { ENVELOPE_LEAD = 5, ENVELOPE_ENDS_STREAM = 2 };

void envelope_advance(struct envelope_position *position, struct span piece);
