/* A request on an inspected route: whether it may pass, and what is sent in its place. */
#pragma once

#include "helpers/gateway/broker.h"
#include "helpers/gateway/connection.h"

struct judgement {
    struct ruling ruling;
    struct finding finding;
    const char *detail;       /* or NULL */
    const char *cause;        /* for which it must be approved first, or NULL */
    bool approved, untrusted; /* for its report, once it goes */
};

static inline struct outbound outbound_of(const struct connection *connection,
                                          const struct http *request)
{
    return (struct outbound){&connection->target, request, connection->secure};
}

/* Changes nothing, so it can be asked again after a wait. `body` is what has come. */
struct judgement request_judge(const struct connection *connection, const struct http *request,
                               struct span body);

/* What a person is asked, of a request whose judgement has a cause. `body` is what has come. */
json_t *request_question(const struct connection *connection, const struct http *request,
                         const struct judgement *judgement, struct span body);

bool request_wants_websocket(const struct http *request);

/* Some servers leave the body of a GET unread, and would take it for a request that nobody judged.
 */
bool request_must_be_last(const struct http *request);

/* Writes the head for upstream, with the secrets in `used` in place of their placeholders. */
void request_rebuild(const struct connection *connection, const struct http *request,
                     secret_bits used, bool has_continued, struct buffer *out);
