/*
 * The exec server's new connections, until their first frame shows what each is for. A FRAME_DIAL
 * is for a port of the box, and needs no process: the connection's streams are given a socket that
 * is connected to that port. Any other frame begins a call, or takes one over.
 */
#pragma once

#include "lib/mux/streams.h"

struct arrivals {
    struct mux *mux;
    void (*start_call)(int connection, const struct frame *first); /* it takes neither */
    struct arrival {
        enum { ARRIVAL_NONE, ARRIVAL_UNREAD, ARRIVAL_DIALLING } phase;
        int connection, socket;
        int family;
        unsigned port;
    } of[CONNECTIONS_MAX];
};

int arrivals_add(struct arrivals *arrivals, int number); /* at a FRAME_CONNECT */

/* Before each turn: moves on those that can, and waits for the others. */
void arrivals_advance(struct arrivals *arrivals, struct poller *poller);
