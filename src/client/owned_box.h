/* A long-lived box that this process has started, and that ends when this process does. */
#pragma once

#include "client/client.h"

struct owned_box {
    pid_t daemon;    /* `motte start --attached` */
    int lifetime_fd; /* its stdin */
    FILE *reports;   /* its stdout, with a line for each run of the box */
    json_t *info;    /* box.json, as last seen */
    int exit_status; /* the daemon's, once it has ended */
};

#define AUTO_OWNED_BOX SCOPED(owned_box_close)
#define OWNED_BOX_CLOSED  \
    {                     \
        .lifetime_fd = -1 \
    }

/* `flags` are those of `motte start`, which says on stderr why it cannot. */
int owned_box_start(const struct strv *flags, struct owned_box *owned);

/* From now on the run fails if this process goes without owned_box_end. */
void owned_box_fail_if_killed(const struct owned_box *owned);

/* Updates `info` without blocking. Returns whether the box was reset since the last update. */
bool owned_box_refresh(struct owned_box *owned);

/*
 * Once a run has ended: waits to see whether another begins. It gives up when `stop` is readable.
 */
bool owned_box_await_reset(struct owned_box *owned, int stop);

/* Both record the pending error as an action, and keep it. The run ends with 125, or `status`. */
void owned_box_record_failure(const struct owned_box *owned, const char *via);
void owned_box_record_status(const struct owned_box *owned, const char *via, int status);

/* Returns once the record is complete. */
void owned_box_end(struct owned_box *owned);

/* Ends the box, and prints a summary of its changes. */
int owned_box_summarize(struct owned_box *owned);

void owned_box_close(struct owned_box *owned); /* ends it too */
