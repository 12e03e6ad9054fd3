/*
 * One MCP request. A `motte mcp --box` of its own answers it, so the server keeps nothing between
 * requests. A quick answer is plain JSON, and a slow one becomes a stream of events.
 */
#pragma once

#include "frontends/serve/sandbox.h"

/* In the metadata of a sandbox that was made for a session: the name in the path, or "". */
#define MCP_SESSION_KEY "mcp_session"

/* The request's `body` has the message. `is_first` in its sandbox. */
int mcp_relay_begin(struct peer *peer, bool is_first);

void mcp_relay_cancel(const struct sandbox *sandbox, const json_t *id);
