/*
 * The supervisor's side of pausing a long-lived box, at the request of its daemon
 * (supervisor/daemon/run.h). While the box is frozen its folder has a saved.json (state/saved.h),
 * so its files outlast whatever ends it then.
 */
#pragma once

#include "lib/os/freeze.h"
#include "supervisor/grants/grants.h"
#include "supervisor/tools/calls.h"

struct pause {
    struct box *box;
    const struct calls *calls;
    struct grants *grants;
    int daemon;      /* the run's lifetime descriptor, or -1 if the box is not long-lived */
    json_t *revoked; /* an array of what has been revoked of the policy's own */

    enum { PAUSE_NONE, PAUSE_FLUSHING, PAUSE_FREEZING, PAUSE_SETTLING, PAUSE_FROZEN } phase;
    struct freezer freezer;
    int memory; /* a file with no name yet, while the guest's memory is written to it; or -1 */
    unsigned flushes;  /* that the guest has not yet answered */
    bool has_greeted;  /* the launcher of that guest */
    int64_t since_ns;  /* when the pause was asked for */
    int64_t frozen_ns; /* how long the earlier ones took */
    json_t *saved;     /* as this run has last written it, or NULL */
    bool was_ended;    /* by the daemon */
};

/* Before any client is served: gives a box that goes on its grants again, and revokes the same. */
int pause_restore_grants(struct pause *pause);

/* For each turn of the loop. It may fail only if the run must end. */
int pause_watch(struct pause *pause, struct poller *poller);

/* Once the box has been stopped. */
void pause_release(struct pause *pause);

/*
 * Before the watchdog cleans up: saves the box if it was frozen, or if it was ended for its memory.
 * Its daemon then starts it again.
 */
int pause_finish(struct pause *pause);

void pause_free(struct pause *pause);

/* The `parent` of run.start, or NULL for a box that starts afresh. */
json_t *pause_describe_parent(const struct lasting_box *box, bool has_memory);
