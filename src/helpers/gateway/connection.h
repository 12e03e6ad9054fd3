/*
 * One connection from the box, as a series of phases. The address that was dialled says where it is
 * going. Its rules say whether it is tunnelled untouched (tunnel.c) or taken apart into requests
 * (exchange.c); one that is denied goes the second way too, to be told why.
 */
#pragma once

#include "helpers/gateway/ask.h"
#include "helpers/gateway/dial.h"
#include "helpers/gateway/report.h"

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
    struct ruling ruling; /* of the target */
    struct setback setback;
    bool inspected; /* by its rules */
    bool scrubbed;  /* a secret may go there, or a session come from there */
    bool secure;    /* the client speaks TLS */
    bool unlisted;  /* it goes on only if a person says so */
    bool is_single; /* a plain request to a proxy: the next might be for another host */
    bool reported;
    struct asking asking;
    struct wire client, server;
    struct dial dial;
    int visitor_sockets[2];
    struct flow up, down;
    struct exchange *exchange;
};

/* Each takes its descriptors. `most` bounds how many there can be at once. */
void connections_allow(size_t most);
void connection_accept(int fd);
void connection_adopt(int fd, const char *address, unsigned port); /* as GATEWAY_CLIENT has it */
void connection_visit(unsigned port, const int fds[]);             /* enum visitor_socket */

/* Once the box has ended, connections only deliver what it had sent. */
void connections_wind_down(void);
bool connections_are_winding_down(void);
size_t connections_open(void);

/* For the phases. */
enum progress connection_enter(struct connection *connection, phase *next, int64_t timeout_ms);
enum progress connection_abort(struct connection *connection); /* both peers read an error */
void connection_start_dial(struct connection *connection, enum dial_kind kind);
/* Whether its question has an answer; a client that has left gives it one. */
bool connection_is_answered(struct connection *connection);
void connection_deny(struct connection *connection, struct ruling ruling, const char *detail);
