/*
 * A berth is the place of a long-lived box, boxes/NAME/ in the state folder. It lasts as long as
 * its holder (supervisor/daemon/daemon.h) does. Each life of the box, from a start or a reset, is
 * one run.
 *
 *   lock       held by the holder
 *   orders     its socket
 *   box.json   once the box is ready: name, run, workspace, boundary, started, pid, asks and
 *              deadline_ns, on the clock of lib/base/clock.h
 */
#pragma once

#include "state/run.h"

#define BERTH_INFO "box.json"
#define BERTH_ORDERS "orders"
#define RUN_CALLS "calls" /* in the folder of such a run: the socket that leads into the box */

enum { BERTH_FORMAT = 1, BERTH_NAME_MAX = 64 };

struct berth {
    char *name;
    int fd;
    int lock;     /* only in its holder */
    json_t *info; /* box.json */
};

#define AUTO_BERTH SCOPED(berth_close)
#define BERTH_CLOSED \
    {                \
        NULL, -1, -1 \
    }

/* For the holder. With no name, it makes one up. */
int berth_claim(const struct state *state, const char *name, struct berth *berth);
void berth_vacate(const struct state *state, const struct berth *berth);

/* errno is ENOENT unless there is such a box, and it is ready. */
int berth_open(const struct state *state, const char *name, struct berth *berth);
void berth_close(struct berth *berth);

/* Adds the names, in order, and clears away those whose holders were killed. */
int berth_list(const struct state *state, struct strv *names);

/* A line for one call (client/call.h) into the box of that run. Does not block. */
int berth_dial(const struct run *run);
