/* Finding the tools on the host, and putting shims in their places in every box but their own. */
#pragma once

#include "supervisor/plan/plan.h"

/* Returns 1, or 0 if the run must do without this tool. */
int tool_plan_find(struct tool_plan *plan);
void tool_plan_free(struct tool_plan *plan);

/* In both, the tool is that of the box, and NULL for the agent's. `mounts` is and stays settled. */
int tools_add_shims(const struct run_context *context, const struct tool_plan *own,
                    struct mount_plan *mounts);
bool tool_gets_ssh_agent(const struct tool_plan *plan);
