/*
 * Reaching an allowed destination: look it up, refuse inside addresses, and dial the very address
 * that was judged; through a company's proxy if there is one; and with verified TLS if asked.
 * It reports the connection, and what went wrong with it.
 */
#pragma once

#include "helpers/gateway/resolve.h"
#include "helpers/gateway/wire.h"
#include "lib/net/proxy.h"
#include "lib/net/rules.h"

enum dial_kind { DIAL_RAW, DIAL_HTTP, DIAL_HTTPS };

/* Why a connection will not go on: a denial, or with no reason an error. All zeroes for neither. */
struct setback {
    enum reason reason;
    char *text;
};

struct dial {
    /* set by the caller, with the rest zero */
    const struct endpoint *target;
    const struct rule *rule;
    struct route route;
    enum dial_kind kind;
    bool approved, untrusted; /* for its report */
    struct wire *wire;
    struct task *task;
    struct setback *setback;
    int *sockets; /* for a visitor: the two to use, for IPv4 and IPv6 */

    int (*stage)(struct dial *dial);
    const struct proxy *proxy; /* or NULL */
    struct addresses addresses;
    size_t tried;
};

/* 1 when the wire is ready, 0 until then, and -1 with the setback set. */
int dial_advance(struct dial *dial);

/* Adds Proxy-Authorization, if the proxy has a login. */
void dial_put_login(const struct dial *dial, struct buffer *out);
