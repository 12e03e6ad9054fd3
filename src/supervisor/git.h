/* What a box needs for git to work there as it does outside: programs, settings and objects. */
#pragma once

#include "supervisor/session.h"

/* Before any box is planned. Where `execute` names a helper of git's, adds the user's git's own. */
void git_plan_helpers(const struct session *session);

/* Shows a box the user's git and git-lfs, if they are not the system's, and nothing beside them. */
int git_plan_programs(const struct session *session, const struct policy *policy,
                      struct mount_plan *mount_plan, struct workspace *workspace);

/* Adds the settings, and the objects that the repository borrows. */
void git_plan_mounts(struct session *session);

/* Once the policy's variables and PATH are set. */
void git_set_variables(struct session *session);
