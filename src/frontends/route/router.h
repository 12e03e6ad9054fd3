/*
 * motte-route stands in front of several `motte serve`, which it calls backends. It is one confined
 * process with one loop. It has no key and stores nothing, so the servers check every request.
 *
 * To follow a request: caller.c reads its head, destination.c says what kind of server it needs,
 * routing.c tries servers in the order that choice.c gives, and forwarding.c carries each try.
 *
 * What it believes about the servers comes only from its own requests, in backends.c, and from the
 * header REFUSED_FIELD, which a server never passes on from a box.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All buffers together. Past it, no new request is taken. */
enum { ROUTER_BUFFERED_MAX = 512 << 20 };

struct router {
    size_t callers_max;
    unsigned lost_after_s, warm_up_s;
    bool is_on_loopback, is_stopping;
    struct {
        uint64_t requests, retries, errors, refused_connections;
    } totals;
};

extern struct router router;
