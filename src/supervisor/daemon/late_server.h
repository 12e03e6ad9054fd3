/*
 * The exec server of a run that has a command of its own, and no daemon. Nothing of it exists until
 * the owner asks. Then the box starts the server, and a confined child of the supervisor relays
 * calls to it (supervisor/daemon/relay.h).
 */
#pragma once

#include "supervisor/box.h"

struct late_server {
    int listener;  /* the run's RUN_CALLS */
    int transport; /* a copy of the relay's end, only to see whether the server has gone */
    pid_t relay;
};

#define LATE_SERVER_CLOSED \
    {                      \
        -1, -1             \
    }

/* Starts the server, unless it is running. A program in the box may have killed an earlier one. */
int late_server_open(struct late_server *server, struct box *box);

/* Cuts off the calls that are still open. */
void late_server_close(struct late_server *server, const struct run *run);
