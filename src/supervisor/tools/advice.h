/* What the caller of a tool is told, so that an agent can fix its call. Each gives new lines. */
#pragma once

#include "policy/arguments.h"
#include "supervisor/tools/channel.h"

char *advise_refusal(const struct tool *tool, const char *caller,
                     const struct call_decision *decision, const char *detail);

/* After a call that succeeded: fails if what it was told to make has gone with its box. */
int check_nothing_lost(const struct box *box);

/* After a call. `error` is motte's own, or NULL. */
char *advise_caller(const struct tool_channel *channel, const char *error);
