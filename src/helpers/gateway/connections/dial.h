/*
 * Connects to an allowed destination: looks it up, refuses private addresses, and dials the very
 * address that was checked. It goes through the upstream proxy if there is one, and uses verified
 * TLS if asked. It reports the connection, and any failure.
 */
#pragma once

#include "helpers/gateway/connections/resolve.h"
#include "helpers/gateway/connections/sock.h"
#include "lib/net/proxy.h"
#include "lib/net/rules.h"

enum dial_kind { DIAL_RAW, DIAL_HTTP, DIAL_HTTPS };

/*
 * Why a connection cannot proceed: a denial, or an error if `reason` is 0. All zeroes for neither.
 */
struct dial_failure {
    enum reason reason;
    char *text;
    const struct rule *rule; /* the deny rule for its address, or NULL */
};

struct dial {
    /* set by the caller, with the rest zero */
    const struct endpoint *target;
    const struct rule *rule;
    struct route route;
    enum dial_kind kind;
    bool offers_http2;
    bool approved, untrusted; /* for its report */
    struct sock *sock;
    struct task *task;
    struct dial_failure *failure;
    int *sockets; /* for an inbound connection: the two to use, for IPv4 and IPv6 */

    uint32_t position; /* after its event, in the queue */
    int (*stage)(struct dial *dial);
    const struct proxy *proxy; /* or NULL */
    struct addresses addresses;
    size_t tried;
    bool wants_certificate; /* the server has asked for a client's */
};

/* Returns 1 when the socket is ready, 0 until then, and -1 with `failure` set. */
int dial_advance(struct dial *dial);

/* Adds Proxy-Authorization, if the proxy has a login. */
void dial_put_login(const struct dial *dial, struct buffer *out);
