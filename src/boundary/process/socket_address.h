/* Decoding and judging the address that a box passes to bind or connect. All of it is pure. */
#pragma once

#include "lib/net/address.h"
#include "lib/net/rules.h"

#include <sys/un.h>

struct box_address {
    union {
        union socket_address ip;
        struct sockaddr_un local;
        char bytes[sizeof(struct sockaddr_un) + 1]; /* so that a path always ends in a NUL */
    };
    socklen_t length;
};

/*
 * Returns 0, or minus an errno. The family is then AF_INET, AF_INET6 or AF_UNIX. An abstract name
 * gets `run_id` in front, so that the box can name no socket of the host's or of another run's.
 */
int box_address_parse(const void *bytes, size_t length, const char *run_id,
                      struct box_address *address);

/* 0 if the box may bind this IP address, which is for an unprivileged port of the loopback. */
int box_address_check_bind(const union socket_address *place);

enum box_route {
    ROUTE_WITHIN_BOX, /* to one of the box's own servers */
    ROUTE_TO_GATEWAY, /* which judges the destination */
    ROUTE_TO_PROXY,   /* to the gateway as an HTTP proxy */
};

/* Where a connection goes. The loopback is the box's own, unless a rule in `allow` names it. */
enum box_route box_address_route(const union socket_address *place, const struct rules *allow);
