/* One run of a long-lived box: an ordinary run of the exec server, in a child of the daemon. */
#pragma once

#include "state/long_lived_box.h"
#include "supervisor/supervisor.h"

struct daemon_run {
    pid_t pid; /* of its supervisor */
    int pidfd;
    int lifetime_fd; /* as in struct run_request */
    int transport;   /* the exec server's stdin and stdout */
    int errors;      /* the supervisor's stderr */
    struct run run;  /* once the supervisor has sent its id */
    enum { FREEZE_NONE, FREEZE_ASKED, FREEZE_DONE } freeze;
    int flags; /* while it is frozen, those of RUN_FROZEN */
    bool has_exited;
};

#define DAEMON_RUN_CLOSED             \
    {                                 \
        0, -1, -1, -1, -1, RUN_CLOSED \
    }

/*
 * `request` needs no command and no lifetime descriptor. `box` is NULL for one that is attached,
 * and `saved` for a run that starts afresh.
 */
int daemon_run_start(struct daemon_run *current, struct run_request request,
                     const struct long_lived_box *box, const json_t *saved);

/*
 * When the lifetime descriptor is readable: takes a message, or closes that descriptor at its end.
 * Returns 1, with an error, if the box could not be frozen.
 */
int daemon_run_receive(struct daemon_run *current, const struct state *state);

void daemon_run_freeze(struct daemon_run *current, bool saves_memory);
void daemon_run_thaw(struct daemon_run *current);

/* Has an action recorded. Takes `fields`. */
void daemon_run_record(const struct daemon_run *current, const char *verb, json_t *fields);

/*
 * When the pidfd is readable: completes the run if its supervisor was killed. Returns the exit
 * status.
 */
int daemon_run_reap(struct daemon_run *current, const struct state *state);

void daemon_run_close(struct daemon_run *current);

/* Completes the run that a box's saved.json names, and opens it, locked, if it has any changes. */
int saved_open_last_run(const struct state *state, const json_t *saved, struct run *last);

/* For a box that goes on with its own flags: a client may have narrowed it since it was given
 * those. */
void saved_restore_narrowing(const json_t *saved, struct policy *policy);

/* By its digest, since its name may lead to another image by now. `saved` may be NULL. */
void saved_restore_image(const json_t *saved, struct policy *policy);
