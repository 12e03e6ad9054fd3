/* A run's checkpoints, as `motte checkpoints` and the MCP server list them. */
#pragma once

#include "state/run.h"

/*
 * A new array, oldest first. Each has number, name, time, reason, added, modified, deleted, paths,
 * refs and programs. Those that changed nothing to speak of, and that nobody asked for, are left
 * out.
 */
int checkpoints_describe(const struct state *state, const struct run *run, json_t **list);

void checkpoints_print(FILE *out, const json_t *list);
