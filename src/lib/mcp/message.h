/*
 * Cutting a client's bytes into messages, one a line. Of each it also keeps an outline, with all
 * that is nested left out, so that one which is refused unread can still be answered by its id.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/json.h"

enum { MCP_MESSAGE_MAX = 8 << 20, MCP_DEPTH_MAX = 64, MCP_OUTLINE_MAX = 1024 };

/* All zeroes at first. */
struct mcp_inbox {
    struct buffer line; /* stops growing once the message is too large */
    char outline[MCP_OUTLINE_MAX];
    size_t outline_length, depth;
    bool in_string, is_escaped;
    bool is_too_large, is_too_deep, is_whole;
};

/* Takes bytes as far as the end of one message, sets `is_whole` there, and returns how many. */
size_t mcp_inbox_add(struct mcp_inbox *inbox, const char *bytes, size_t length);

/*
 * Empties the inbox. `*message` is NULL for a blank line. If this fails, it is the outline instead,
 * or NULL if not even that can be read.
 */
int mcp_inbox_take(struct mcp_inbox *inbox, json_t **message);
