/*
 * A worker is a process for one call of a tool. So calls overlap, a tool is plain blocking code,
 * and what a box sends is never parsed by the process that keeps the session.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/mcp/tool.h"

struct worker {
    pid_t pid;
    int connection; /* carries its result */
    struct buffer output;
};

/* The worker's answer starts as a copy of `answer`. */
int worker_start(const struct mcp_tool *tool, struct tool_call call, struct answer *answer,
                 struct worker *worker);

/* When `connection` is readable. True once all has come. */
bool worker_read(struct worker *worker);

void worker_cancel(const struct worker *worker);

/* Ends it if need be, and returns the call's result: an error, if it left none. */
json_t *worker_finish(struct worker *worker);
