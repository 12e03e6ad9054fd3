/*
 * Which of the user's MCP servers can run in a box. This grants nothing: a server is a program or a
 * connection of the agent's, under the same policy. It only spares the agent those that would fail.
 */
#pragma once

#include "dotfiles/dotfiles.h"

/* Removes the others from `table`, which is by name, and says what would let each in. */
void servers_keep_runnable(json_t *table, const char *file, const struct dotfiles_request *request);
