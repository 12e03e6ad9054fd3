/* The one long-lived box of an MCP session. It lasts while this process does, and no longer. */
#pragma once

#include "lib/mcp/tool.h"
#include "state/long_lived_box.h"

struct lodging {
    pid_t holder;  /* `motte start --attached` */
    int lifeline;  /* its stdin */
    FILE *reports; /* its stdout, with a line for each life of the box */
    json_t *info;  /* box.json, as last seen */
    bool has_ended;
    int exit_status; /* the holder's, then */
};

#define AUTO_LODGING SCOPED(lodging_close)
#define LODGING_CLOSED \
    {                  \
        .lifeline = -1 \
    }

/* `flags` are those of `motte start`, which says on stderr why it cannot. */
int lodging_start(const struct strv *flags, struct lodging *lodging);

/* A toolset's `prepare`: follows a reset of the box, and tells the model of it; notices its end. */
void lodging_refresh(void *lodging, struct answer *answer);

/* Once a life has ended: whether another begins. It gives up when `stop` is readable. */
bool lodging_await_reset(struct lodging *lodging, int stop);

/* For a tool's process, which has none of the descriptors: the box's latest run. */
int lodging_open_run(const struct lodging *lodging, struct run *run);

/* After a failure: if the box has ended or is about to, the pending error says that instead. */
void lodging_explain(const struct lodging *lodging);

/* The box itself ends in order, so the pending error, which stays, is told as an action. */
void lodging_record_failure(const struct lodging *lodging, const char *via);

/* Returns once the record is complete. */
void lodging_end(struct lodging *lodging);

void lodging_close(struct lodging *lodging); /* ends it too */

/* Starts this same program with `argv`, in a session of its own. -1 leaves a stream as it is. */
pid_t spawn_motte(char *const argv[], const int streams[3]);
