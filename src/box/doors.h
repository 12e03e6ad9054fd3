/*
 * The sockets through which the gateway hears a box. They lie in the box's network namespace and
 * are held from outside it. Every address is local there, so whatever the box dials ends at one of
 * these listeners, or is refused by its own kernel in sight of one of these raw sockets.
 */
#pragma once

#include "net/address.h"
#include "net/rules.h"

enum { OTHER_PORTS_MAX = 256 };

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

int doors_plan(struct doors *doors, const struct rules *allow);

/* In the new namespace. Sets errno, and no message. */
int doors_open(struct doors *doors);

void doors_free(struct doors *doors);
