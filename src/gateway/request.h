/* A request on an inspected route: whether it may pass, and what is sent in its place. */
#pragma once

#include "gateway/broker.h"
#include "gateway/connection.h"

struct judgement {
    struct ruling ruling;
    struct finding finding;
    const char *detail;       /* or NULL */
    const char *cause;        /* for which it must be approved first, or NULL */
    bool approved, untrusted; /* for its report, once it goes */
};

/* Changes nothing, so it can be asked again after a wait. */
struct judgement request_judge(const struct connection *connection, const struct http *request);

/* What a person is asked, of a request whose judgement has a cause. `body` is what has come. */
json_t *request_question(const struct connection *connection, const struct http *request,
                         const struct judgement *judgement, struct span body);

/* The target without its query, as a new string. */
char *request_path(const struct http *request);

bool request_wants_websocket(const struct http *request);

/* Some servers leave the body of a GET unread, and would take it for a request that nobody judged.
 */
bool request_must_be_last(const struct http *request);

/* Writes the head for upstream, with the secrets in `used` in place of their placeholders. */
void request_rebuild(const struct connection *connection, const struct http *request, uint64_t used,
                     struct buffer *out);
