/* Kept homes: private home folders that last between the runs of one workspace. */
#pragma once

#include "workspace/shelf.h"

/* Claims the policy's home for a run, makes it if it is new, and gives its path. */
int home_take(const struct shelf *shelf, const struct workspace_request *request, char **path);

/* A new array with a row for each home of `workspace`: id, path, bytes and in_use. */
int home_list(const struct state *state, const char *workspace, json_t **rows);

/* Deletes a home, unless a run is using it. */
int home_reset(const struct state *state, const char *workspace, const char *name);
