/* Which paths can be added to the agent's box while it runs. */
#pragma once

#include "supervisor/grants/grants.h"
#include "supervisor/plan/plan.h"

/* As check_path in struct grant_enforcer. */
char *path_grant_check(const struct run_context *context, const struct grants *grants,
                       const char *path, bool writable);

/* Resolves it as a policy's path is resolved, into a plan that has only its one mount. */
int path_grant_plan(const struct run_context *context, const char *path, bool writable,
                    struct mount_plan *mounts);
