/*
 * The sockets on which the gateway receives a box's traffic. They lie in the box's network
 * namespace and are held from outside it. Every address is local there, so each connection from the
 * box reaches one of these listeners, or the kernel refuses it and one of these raw sockets sees
 * the refusal.
 */
#pragma once

#include "lib/net/address.h"
#include "lib/net/rules.h"

enum { OTHER_PORTS_MAX = 256 };

struct listener {
    int type, protocol;
    union socket_address place;
    int fd;
};

struct listeners {
    struct listener *items;
    size_t count;
    bool has_v6;
};

/* `web` is for listeners on ports 80 and 443. */
int listeners_plan(struct listeners *listeners, const struct rules *allow, bool web);

/* These add to the plan what it lacks. `synthetic` is the address for a host that is a name. */
void listeners_add_rule(struct listeners *listeners, const char *host, unsigned port,
                        struct in6_addr synthetic);
void listeners_add_place(struct listeners *listeners, struct in6_addr address, unsigned port);
void listeners_add_name_server(struct listeners *listeners); /* on TCP, for long answers */

/* Whether one of them takes the connections to that port of the box's loopback. */
bool listeners_hold_port(const struct listeners *listeners, unsigned port);

/* In the new namespace. Sets errno, and no message. */
int listeners_open(struct listeners *listeners);
int listener_bind(struct listener *listener);

void listeners_close(struct listeners *listeners); /* and keeps the plan */
void listeners_free(struct listeners *listeners);
