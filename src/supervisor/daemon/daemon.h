/*
 * The daemon is the process behind a long-lived box's name. It starts each run of the box
 * (supervisor/daemon/run.h), takes requests, and relays calls to the exec server
 * (supervisor/daemon/relay.h). If it is killed, the box ends, and is saved if it was frozen.
 */
#pragma once

#include "state/long_lived_box.h"
#include "supervisor/daemon/timers.h"
#include "supervisor/supervisor.h"

struct daemon_spec {
    struct run_request request; /* for every run; only the first has `from` */
    struct policy *policy;      /* the one in `request`: a reset leaves less of the wall clock */
    struct run *from;           /* closed once the first run has it */
    struct long_lived_box *box; /* claimed */
    /*
     * The connection on which the start is awaited. With -1 the daemon is attached: it prints
     * box.json when the box is ready, copies the supervisor's stderr to its own, and stops the box
     * when stdin ends. Such a box is never saved.
     */
    int starter;
    json_t *saved;            /* what the first run goes on from (state/saved.h), or NULL */
    struct box_timers timers; /* only its first two members */
};

/* Returns the exit status of the last run, and has removed the box's folder unless it is saved. */
int daemon_main(const struct daemon_spec *spec);
