/*
 * A client's connection, and the one request that it has under way. A route's handler answers at
 * once, or leaves a `step`, which is then run whenever the peer's task is, until it has answered.
 * Either may fail instead, and the pending error is then the answer.
 */
#pragma once

#include "frontends/serve/shared/jobs.h"
#include "lib/base/error.h"
#include "lib/base/hash.h"
#include "lib/base/json.h"
#include "lib/base/strv.h"
#include "lib/http/message.h"
#include "lib/http/port_name.h"
#include "lib/net/address.h"
#include "lib/os/loop.h"

/* A request with more to send than this waits for the client to read. */
enum { PEER_BACKLOG = 256 << 10 };

enum status {
    OK = 200,
    CREATED = 201,
    ACCEPTED = 202,
    NO_CONTENT = 204,
    BAD_REQUEST = 400,
    UNAUTHORIZED = 401,
    FORBIDDEN = 403,
    NOT_FOUND = 404,
    WRONG_METHOD = 405,
    TOO_SLOW = 408,
    CONFLICT = 409,
    TOO_LARGE = 413,
    WRONG_TYPE = 415,
    TOO_MANY = 429,
    BROKEN = 500,
    NOT_OFFERED = 501,
    BOX_GONE = 502,
    UNAVAILABLE = 503,
    TIMED_OUT = 504,
    NO_ROOM = 507,
};

/* How a route's messages and errors are written. The second and third are Connect's. */
enum dialect { REST, UNARY, STREAM };

struct peer;

/* All zeroes between requests. */
struct request {
    const struct endpoint_route *route;
    enum dialect dialect;
    struct tenant *tenant;
    struct hash key; /* that it has shown, or from which its token comes; or empty */
    struct sandbox *sandbox;
    struct process *process; /* whose output it follows, or whose input it waits to add to */
    struct port_name target; /* the sandbox and the port that its Host or its headers name */
    struct strv parts;       /* of its path, decoded: one for each * of the route */
    const char *query;
    json_t *signed_query; /* the same, parsed, if it has a signature */
    char user[65];        /* see user.h */
    struct buffer body;
    json_t *message; /* the body, parsed */
    enum status fault;
    json_t *details; /* more members for the body of an error */
    int (*step)(struct peer *peer);
    void (*drop)(struct peer *peer);        /* at its end, however that comes */
    int (*once_created)(struct peer *peer); /* goes on, in place of the answer of api_create */
    void *job;
    struct shared_wait shared; /* see shared/sharing.h */
    json_t *shared_jobs;       /* that it has begun */
    const char *piece_type;    /* of an answer in pieces, if they are not just bytes */
    const char *keepalive;     /* a message for a stream that has been quiet */
    struct buffer fields;      /* more for the head of the answer */
    bool wants_no_body;        /* its method is HEAD */
    bool outlasts_client;      /* its step goes on after the client has hung up */
    bool has_resumed;          /* its sandbox */
    bool is_public_visit; /* to a port, with no token, since the operator has made ports public */
    bool has_head, is_answered;
};

struct peer {
    struct task task;
    struct watch watch;
    union socket_address address;
    struct ssl_st *tls; /* or NULL */
    bool has_spoken;    /* its first byte has shown whether it uses TLS */
    struct buffer in, out;
    struct http http;
    enum peer_phase {
        PEER_IDLE,
        PEER_HEAD,
        PEER_BODY,
        PEER_WORK,
        PEER_RESPONDING,
        PEER_LINGER
    } phase;
    unsigned quiet_ticks;
    bool is_last; /* this request, on this connection */
    struct request request;
    TAILQ_ENTRY(peer) in_all;
    LIST_ENTRY(peer) in_sandbox;
};

/* `fail`, with another status than BAD_REQUEST. */
#define refuse(peer, status, ...) ((peer)->request.fault = (status), fail(__VA_ARGS__))
#define refuse_as(peer, status) ((peer)->request.fault = (status), -1)

void peer_open(int fd, const union socket_address *address);
void peer_close(struct peer *peer);
struct peer *peers_next(const struct peer *peer); /* the first if it is NULL */
size_t peers_count(void);
void peers_close_all(void);

/* For a route that reads its own body: what has come, which may be nothing yet. */
int peer_read_body(struct peer *peer, struct span *piece);
struct span peer_read_raw(struct peer *peer); /* the same after an upgrade */

const char *peer_field(const struct peer *peer, const char *name); /* "" if it has none */

/* The scheme and the host by which the client has reached this server, as a new string. */
char *peer_origin(const struct peer *peer);

static inline bool peer_is_behind(const struct peer *peer)
{
    return buffer_length(&peer->out) >= PEER_BACKLOG;
}
