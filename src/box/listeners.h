/*
 * The sockets through which the gateway hears a box. They lie in the box's network namespace and
 * are held from outside it. Every address is local there, so whatever the box dials ends at one of
 * these listeners, or is refused by its own kernel in sight of one of these raw sockets.
 */
#pragma once

#include "lib/net/address.h"
#include "lib/net/rules.h"

enum { OTHER_PORTS_MAX = 256 };

#define BOX_RESOLVER "127.0.0.53"

struct door {
    int type, protocol;
    union socket_address place;
    int fd;
};

struct doors {
    struct door *items;
    size_t count;
    bool has_v6;
};

/* `web` is for listeners on ports 80 and 443. */
int doors_plan(struct doors *doors, const struct rules *allow, bool web);

/* These add to the plan what it lacks. `made_up` is the address of a host that is a name. */
void doors_add_rule(struct doors *doors, const char *host, unsigned port, struct in6_addr made_up);
void doors_add_place(struct doors *doors, struct in6_addr address, unsigned port);

/* In the new namespace. Sets errno, and no message. */
int doors_open(struct doors *doors);
int door_open(struct door *door);

void doors_close(struct doors *doors); /* and keeps the plan */
void doors_free(struct doors *doors);
