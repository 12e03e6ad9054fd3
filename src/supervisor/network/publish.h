/* The host's side of published ports: listeners on its loopback. */
#pragma once

#include "lib/net/host.h"

struct publisher {
    int poller;  /* readable while a connection waits; -1 until a port is published */
    int run_dir; /* where RUN_PORTS lists them, or -1 for nowhere */
    struct published_port {
        struct port_map map;
        int v4, v6; /* a host need not have the second */
    } * items;
    size_t count;
};

#define PUBLISHER_CLOSED \
    {                    \
        -1, -1           \
    }

/* If the host's port is 0, it picks one and sets that. */
int publisher_add(struct publisher *publisher, struct port_map *map);
void publisher_remove(struct publisher *publisher, struct published_port *port);

/* The first that has these numbers, or NULL. A 0 stands for any. */
struct published_port *publisher_find(const struct publisher *publisher, struct port_map named);

/* A connection that waits, and the port that it came to; or -1. */
int publisher_accept(const struct publisher *publisher, struct port_map *map);

void publisher_close(struct publisher *publisher);
