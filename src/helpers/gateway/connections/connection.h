/*
 * One connection from the box, as a series of phases. The address that the box dialled gives the
 * destination. A connection to port 80 or 443 is parsed into requests (http.c), unless its rule
 * asks for a tunnel (tunnel.c). One to another port is tunnelled, unless a rule or a secret looks
 * at its requests. A denied connection is parsed too, so that the client can be told why.
 */
#pragma once

#include "helpers/gateway/ask.h"
#include "helpers/gateway/connections/rejection.h"
#include "helpers/gateway/connections/server_pool.h"
#include "helpers/gateway/report.h"
#include "helpers/gateway/streams/http1.h"
#include "helpers/gateway/streams/http2.h"

enum { BUFFERS_MAX = 128 << 20 }; /* in all connections together */

/* One direction of a tunnel. */
struct flow {
    int pipe[2]; /* only while it holds something */
    size_t held;
};

struct connection;
typedef enum progress phase(struct connection *connection);

struct connection {
    struct task task;
    phase *phase;
    struct endpoint target;
    struct rule_decision decision; /* of the target */
    const struct rule *revoked;    /* that had allowed it or one of its requests; or NULL */
    unsigned narrowings;           /* how many it has been checked against */
    struct dial_failure failure;
    bool inspected; /* a rule or a secret looks at its requests; others are parsed too */
    bool scrubbed;  /* a secret may go there, or a session come from there */
    bool secure;    /* the client speaks TLS */
    bool unlisted;  /* it proceeds only if it is approved */
    bool is_single; /* a plain request to a proxy: the next might be for another host */
    bool reported;
    struct tls_client tls_client;
    struct pending_ask pending_ask;
    struct sock client, server;
    struct dial dial;
    int inbound_sockets[2];
    struct {
        unsigned host_port; /* or 0 if the box made the connection */
        bool is_revoked;
        LIST_ENTRY(connection) in_all;
    } inbound;
    struct flow up, down;
    /* If it is parsed, these take the place of `server`, `dial` and the flows. */
    struct http1 http1;
    struct http2 *http2; /* if the client speaks that instead */
    struct server_pool *servers;
    LIST_HEAD(, exchange) exchanges;
};

/* The last three take their descriptors. `most` bounds the connections that are open at once. */
void connections_set_limit(size_t most);
void connection_accept(int fd);
void connection_adopt(int fd, const char *address, unsigned port);    /* as GATEWAY_CLIENT has it */
void connection_accept_inbound(struct port_map map, const int fds[]); /* enum inbound_socket */

/* No more bytes pass on those that came to this port of the host. */
void connections_revoke_inbound(unsigned host_port);

/* Once the box has ended, connections only deliver what it had sent. */
void connections_drain(void);
bool connections_are_draining(void);
size_t connections_count(void);

/* For the phases. */
enum progress connection_enter(struct connection *connection, phase *next, int64_t timeout_ms);
enum progress connection_abort(struct connection *connection); /* both peers read an error */
void connection_deny(struct connection *connection, struct rule_decision decision,
                     const char *detail);

/* Sets `revoked`, and returns true, if a new narrowing excludes its target. */
bool connection_is_narrowed_out(struct connection *connection);
