/*
 * The connections to the server that one connection from the box has. They are dialled as requests
 * need them: one for HTTP/2, and for HTTP/1 one for each request that is under way.
 */
#pragma once

#include "helpers/gateway/connections/dial.h"
#include "helpers/gateway/streams/stream.h"

/* A request's place in the queue for a stream. The caller sets the first four fields. */
struct server_claim {
    struct task *task;
    const struct rule *rule; /* this and the next are for the report of a dial */
    bool approved;
    bool needs_http1;
    bool is_waiting;
    struct dial_failure failure;
    TAILQ_ENTRY(server_claim) in_pool;
};

struct server_pool;

/* With DIAL_RAW, it speaks HTTP/2 with no TLS. `owner` is woken when the pool has become empty. */
struct server_pool *server_pool_new(const struct endpoint *target, enum dial_kind kind,
                                    struct task *owner);

/* Returns NULL until there is a stream, or with the claim's `failure` set. */
struct http_stream *server_pool_open(struct server_pool *pool, struct server_claim *claim);
void server_pool_withdraw(struct server_pool *pool, struct server_claim *claim);

/* Whether the server has asked for a client certificate, which the gateway never has. */
bool server_pool_wants_certificate(const struct server_pool *pool);

const struct rule *server_pool_check_again(const struct server_pool *pool); /* as for a dial */

/* Once all streams are closed. Returns whether what they had written is sent. */
bool server_pool_finish(struct server_pool *pool);
void server_pool_free(struct server_pool *pool);
