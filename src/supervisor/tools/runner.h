/*
 * A tool runner is a copy of the supervisor that runs one call of a tool: it reads the call, judges
 * it, builds the tool's box and supervises that. Who is calling, it is told by the supervisor,
 * which knows on which box's socket the line came.
 */
#pragma once

#include "policy/arguments.h"
#include "supervisor/tools/plan.h"

struct tool_runner {
    int channel;       /* to the supervisor */
    int line;          /* to the shim */
    bool is_abandoned; /* by either of those */
    const char *caller;
    const json_t *callers_call; /* the argv of the tool that calls, or NULL for the agent */
    char *name;
    char *directory;
    struct strv argv;        /* with the tool's name first */
    struct session *session; /* of the tool's box, once it has one */
};

/* Returns its process, or -1. */
pid_t deputy_start(struct session *outer, const json_t *callers_call, int line, int channel);
