/* An MCP server on stdin and stdout, for any set of tools. It knows nothing of boxes. */
#pragma once

#include "lib/mcp/tool.h"

struct toolset {
    const char *name;
    const char *instructions;
    const char *setting; /* what a model must know, also if its client drops the instructions */
    const struct mcp_tool *const *tools; /* NULL-ended */
    void *context;
    /* In the server's own process, before each call's worker is forked; or NULL. Must not block. */
    void (*prepare)(void *context, struct answer *answer);
};

/* Serves until the client has gone, and all calls with it. */
int mcp_server_run(const struct toolset *toolset);
