/* A request on an inspected connection: whether it may pass, and what is sent in its place. */
#pragma once

#include "helpers/gateway/connections/connection.h"
#include "helpers/gateway/meaning/reading.h"
#include "helpers/gateway/secrets/broker.h"

enum { GATHERED_BODY_MAX = 32 << 20 };

struct request_check {
    struct rule_decision decision;
    struct finding finding;
    const char *detail;       /* or NULL */
    bool is_unlisted;         /* its destination needs approval */
    const char *cause;        /* why the request itself does, or NULL */
    size_t body_wanted;       /* check again once so much of the body is here, or all of it */
    bool is_write;            /* and no rule says otherwise */
    bool approved, untrusted; /* for its event, once it is sent */
};

static inline struct outbound outbound_of(const struct connection *connection,
                                          const struct http *request)
{
    return (struct outbound){&connection->target, request, connection->secure};
}

/* Brings `reading` up to date with as much of the body as has arrived, before a check. */
void request_read_meaning(const struct connection *connection, const struct http *request,
                          struct span body, struct reading *reading);

/* Changes nothing, so it can be repeated after a wait. `body` is as much as has arrived. */
struct request_check request_check(const struct connection *connection, const struct http *request,
                                   struct span body, const struct reading *reading);

/* For a `_method` that is found after a part of the request was sent. Nobody can be asked then. */
struct request_check request_check_late(const struct connection *connection,
                                        const struct http *request, const struct reading *reading);

/* The approval request for a request whose check has a `cause`. */
json_t *request_question(const struct connection *connection, const struct http *request,
                         const struct request_check *check, struct span body,
                         const struct reading *reading);

bool request_wants_websocket(const struct http *request);

/* Anything that is not plainly a read counts as a write. */
bool request_is_writing(const struct http *request);

/* Makes the head for the server, with the secrets in `used` in place of their placeholders. */
void request_rebuild(const struct connection *connection, const struct http *request,
                     secret_bits used, bool has_continued, struct http *head);

/* Some servers take trailers for headers, so those that a check would look at are left out. */
void request_rebuild_trailers(const struct http *given, struct http *trailers);
