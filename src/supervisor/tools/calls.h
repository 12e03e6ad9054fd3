/*
 * The supervisor's side of the tools. For each call it forks a tool runner
 * (supervisor/tools/runner.h), and never reads from the caller itself. It stays the one writer of
 * the record and process init of the approvals, and serves each tool runner over a channel.
 */
#pragma once

#include "supervisor/approvals/approvals.h"

#include <poll.h>

/* Past the first, the agent's calls wait their turn. A tool's must not, as its caller waits too. */
enum { CALLS_BEFORE_WAITING = 32, CALLS_MAX = 64, CALL_WAITS = 1 + CALLS_MAX };

enum runner_message {
    /* from a tool runner */
    RUNNER_EVENT = 1, /* text: its type; value: its source; descriptor: its fields, in JSON */
    RUNNER_ASK,       /* id: a ticket; descriptor: the question, in JSON */
    RUNNER_WITHDRAW,  /* id */
    RUNNER_CALL,      /* descriptors: a line from a shim in its box, and its own call, in JSON */
    /* to it */
    RUNNER_RECORDED,
    RUNNER_ANSWER, /* id; value: enum reason */
    RUNNER_QUIT,
};

struct running_call {
    pid_t runner;
    int channel;
    json_t *stamp; /* `tool` and `call`, once it is in the record */
};

/* All zeroes is none. */
struct calls {
    struct running_call items[CALLS_MAX];
    size_t count;
    uint64_t numbered, bytes, omitted;
};

/* Returns how many it has filled in. */
size_t calls_waits(const struct session *session, struct pollfd waits[CALL_WAITS]);
int calls_serve(struct session *session, const struct pollfd waits[CALL_WAITS]);

void calls_answer(const struct calls *calls, const struct waiter *waiter, enum reason answer);

/* Once the agent's box has gone: returns when every tool's has too, even after an error. */
int calls_finish(struct session *session);
