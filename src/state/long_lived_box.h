/*
 * The folder of a long-lived box, boxes/NAME/ in the state folder. It lasts as
 * long as its daemon (supervisor/daemon/daemon.h) does. Each start or reset of the box begins a new
 * run.
 *
 *   lock       held by the daemon
 *   orders     the daemon's socket
 *   box.json   once the box is ready: name, run, workspace, boundary, started, pid, asks and
 *              deadline_ns, on the clock of lib/base/clock.h
 */
#pragma once

#include "state/run.h"

#define BOX_INFO "box.json"
#define BOX_DAEMON_SOCKET "orders"

enum { BOX_FORMAT = 1, BOX_NAME_MAX = 64 };

struct long_lived_box {
    char *name;
    int fd;
    int lock;     /* only in its daemon */
    json_t *info; /* box.json */
};

#define AUTO_LONG_LIVED_BOX SCOPED(long_lived_box_close)
#define LONG_LIVED_BOX_CLOSED \
    {                         \
        NULL, -1, -1          \
    }

/* For the daemon. With no name, it makes one up. */
int long_lived_box_claim(const struct state *state, const char *name, struct long_lived_box *box);
void long_lived_box_remove(const struct state *state, const struct long_lived_box *box);

/* errno is ENOENT unless there is such a box, and it is ready. */
int long_lived_box_open(const struct state *state, const char *name, struct long_lived_box *box);
void long_lived_box_close(struct long_lived_box *box);

/* Adds the names, in order, and clears away those whose daemons were killed. */
int long_lived_box_list(const struct state *state, struct strv *names);
