/* Asking the workspace server (server.h) of a running box. Its socket is in the run's folder. */
#pragma once

#include "state/run.h"

#define RUN_WORKSPACE_SOCKET "workspace"

/* Whether the run's box works on a copy of the workspace, and so has a server while it runs. */
bool run_has_copy(const struct run *run);

/* These fail with errno ESRCH if the run has ended. They print what the server has to say. */

/* `name` may be NULL. Returns the number of the checkpoint that has the box's present state. */
json_int_t request_checkpoint(const struct run *run, const char *reason, const char *name);

/* Returns how many changes it made in the box. */
json_int_t request_sync(const struct run *run, bool force);

/* Returns the number of the checkpoint that undoes it. */
json_int_t request_rewind(const struct run *run, const char *name);
