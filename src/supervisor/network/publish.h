/* The host's side of published ports: listeners on its loopback. */
#pragma once

#include "lib/base/strv.h"

struct publisher {
    int poller; /* readable while a connection waits; -1 with no ports */
    int *listeners;
    size_t count;
};

#define PUBLISHER_CLOSED \
    {                    \
        .poller = -1     \
    }

int publisher_open(struct publisher *publisher, const struct strv *ports);

/* A connection that waits, and the port that it came to; or -1. */
int publisher_accept(const struct publisher *publisher, unsigned *port);

void publisher_close(struct publisher *publisher);
