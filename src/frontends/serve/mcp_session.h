/*
 * MCP's streamable HTTP. A session is a sandbox, whose metadata says so. Its client has the id from
 * `initialize`, or names it in the path, as one of the revision that has no sessions must.
 */
#pragma once

#include "frontends/serve/peer.h"

int mcp_check_key(struct peer *peer);
int mcp_post(struct peer *peer);
int mcp_delete(struct peer *peer);
int mcp_refuse_get(struct peer *peer);
