/* The description of the user's terminal, for a box whose own system may lack it. */
#pragma once

#include "box/mount_plan.h"
#include "policy/policy.h"

/* Adds the one entry that $TERM names, unless the box's system has it. */
void terminfo_plan(const struct policy *policy, const char *workspace, struct mount_plan *mounts);

/* The box's $TERMINFO, or NULL if it needs none. The mount plan must be settled. */
const char *terminfo_folder(const struct mount_plan *mounts);
