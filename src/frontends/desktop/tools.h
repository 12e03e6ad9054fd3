/* The verbs of a screen as MCP tools. `motte screen` takes its arguments by the same tables. */
#pragma once

#include "frontends/desktop/input.h"
#include "lib/mcp/tool.h"

extern const struct mcp_tool screen_tools[VERBS];

int verb_parse(const char *name, enum verb *verb);

/* Serves them on stdin and stdout, for the box that `info` is of, until the client has gone. */
int screen_tools_serve(json_t *info, const struct desktop *policy);
