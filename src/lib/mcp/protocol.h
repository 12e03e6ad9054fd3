/* The names and numbers of MCP that each of its transports needs. */
#pragma once

#include <stddef.h>

#define MCP_META "io.modelcontextprotocol/"

/* In a call's _meta, for a tool that runs a command: its `prefix`, `variables` and `directory`. */
#define MCP_COMMAND_META "motte/command"

enum rpc_error {
    RPC_NOT_JSON = -32700,
    RPC_BAD_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_BAD_PARAMS = -32602,
    RPC_HEADER_MISMATCH = -32020,
    RPC_BAD_VERSION = -32022,
};

/* The first has no handshake: each request names it. A client chooses another with `initialize`. */
static const char *const mcp_versions[] = {"2026-07-28", "2025-11-25", "2025-06-18",
                                           "2025-03-26", "2024-11-05", NULL};
