/*
 * MCP's streamable HTTP. A session is a sandbox, whose metadata says so. Its client has the id from
 * `initialize`, or names it in the path, as one of the revision that has no sessions must.
 */
#pragma once

#include "frontends/serve/peer.h"

#define MCP_SESSION_FIELD "Mcp-Session-Id"

/* Or NULL. A path can also name any other sandbox of the tenant, by its id. */
struct sandbox *mcp_find_session(const struct peer *peer);

int mcp_check_key(struct peer *peer);
int mcp_post(struct peer *peer);
int mcp_delete(struct peer *peer);
int mcp_refuse_get(struct peer *peer);
