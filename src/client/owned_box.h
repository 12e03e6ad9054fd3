/* The one long-lived box of an MCP session. It lasts while this process does, and no longer. */
#pragma once

#include "lib/mcp/tool.h"
#include "state/long_lived_box.h"

struct owned_box {
    pid_t daemon;  /* `motte start --attached` */
    int lifeline;  /* its stdin */
    FILE *reports; /* its stdout, with a line for each life of the box */
    json_t *info;  /* box.json, as last seen */
    bool has_ended;
    int exit_status; /* the daemon's, then */
};

#define AUTO_OWNED_BOX SCOPED(owned_box_close)
#define OWNED_BOX_CLOSED \
    {                    \
        .lifeline = -1   \
    }

/* `flags` are those of `motte start`, which says on stderr why it cannot. */
int owned_box_start(const struct strv *flags, struct owned_box *owned);

/* A toolset's `prepare`: follows a reset of the box, and tells the model of it; notices its end. */
void owned_box_refresh(void *owned, struct answer *answer);

/* Once a life has ended: whether another begins. It gives up when `stop` is readable. */
bool owned_box_await_reset(struct owned_box *owned, int stop);

/* For a tool's process, which has none of the descriptors: the box's latest run. */
int owned_box_open_run(const struct owned_box *owned, struct run *run);

/* After a failure: if the box has ended or is about to, the pending error says that instead. */
void owned_box_explain(const struct owned_box *owned);

/* The box itself ends in order, so the pending error, which stays, is told as an action. */
void owned_box_record_failure(const struct owned_box *owned, const char *via);

/* Returns once the record is complete. */
void owned_box_end(struct owned_box *owned);

void owned_box_close(struct owned_box *owned); /* ends it too */

/* Starts this same program with `argv`, in a session of its own. */
pid_t spawn_motte(char *const argv[], const int streams[3]);
