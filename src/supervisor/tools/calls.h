/*
 * The supervisor's side of the tools. For each call it forks a tool runner (runner.h), and never
 * reads from the caller itself. It stays the one process that writes the record, holds the
 * approvals and knows the secrets, and serves each runner over a channel.
 */
#pragma once

#include "supervisor/box.h"
#include "supervisor/secrets/refresh.h"

/* Past the first limit, the agent's calls wait. A tool's must not, as that could deadlock. */
enum { CALLS_BEFORE_WAITING = 32, CALLS_MAX = 64 };

struct running_call {
    struct calls *calls;
    pid_t runner; /* 0 while this place is free */
    int channel;
    json_t *stamp; /* `tool` and `call`, once it is in the record */
    /* Of the tool that it was allowed to run, whose secrets are the only ones that it gets. */
    const struct box_credentials *credentials;
    struct refreshers refreshers;
};

struct calls {
    struct box *agent;
    struct approvals *approvals;

    struct running_call *items; /* CALLS_MAX places, from the first call on */
    size_t count;
    uint64_t numbered, bytes, omitted;
};

void calls_watch(struct calls *calls, struct poller *poller);

/* Once the agent's box has gone: returns when every tool's has too, even after an error. */
int calls_finish(struct calls *calls);
