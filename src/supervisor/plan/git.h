/* What a box needs for git to work there as it does outside: programs, settings and objects. */
#pragma once

#include "supervisor/plan/plan.h"

/* Before any box is planned. Where `execute` names a helper of git's, adds the user's git's own. */
void git_plan_helpers(const struct run_context *context);

/* Shows a box the user's git and git-lfs, if they are not the system's, and nothing beside them. */
int git_plan_programs(const struct run_context *context, struct policy *policy,
                      struct mount_plan *mounts, struct workspace *workspace);

/* Adds the settings, and the objects that the repository borrows. */
void git_plan_mounts(const struct workspace_git *git, const struct policy *policy,
                     const struct box_credentials *credentials, struct mount_plan *mounts);

/* Once the policy's variables and PATH are set. `bundle` is as in struct trust. */
void git_set_variables(const struct git_settings *settings, const struct policy *policy,
                       const char *bundle, struct strv *env);
