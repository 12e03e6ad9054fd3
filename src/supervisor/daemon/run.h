/* One run of a long-lived box: an ordinary run of the exec server, in a child of the daemon. */
#pragma once

#include "supervisor/supervisor.h"

struct daemon_run {
    pid_t pid; /* of its supervisor */
    int pidfd;
    int lifetime_fd; /* as in struct run_request */
    int transport;   /* the exec server's stdin and stdout */
    int errors;      /* the supervisor's stderr */
    struct run run;  /* once the supervisor has sent its id */
};

#define DAEMON_RUN_CLOSED             \
    {                                 \
        0, -1, -1, -1, -1, RUN_CLOSED \
    }

/* `request` needs no command and no lifetime descriptor. */
int daemon_run_start(struct daemon_run *current, struct run_request request, bool quiet);

/*
 * When the lifetime descriptor is readable: opens the run, or closes the lifetime descriptor if
 * there is none.
 */
int daemon_run_receive(struct daemon_run *current, const struct state *state);

/*
 * When the pidfd is readable: completes the run if its supervisor was killed. Returns the exit
 * status.
 */
int daemon_run_reap(struct daemon_run *current, const struct state *state);

void daemon_run_close(struct daemon_run *current);
