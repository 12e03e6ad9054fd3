/*
 * A tool runner is a fork of the supervisor that runs one call of a tool: it reads the call from
 * the shim, checks it against the policy, and builds and runs the tool's box. The supervisor tells
 * it who is calling, as only that knows on which box's socket the shim connected. It holds no
 * secret: the tool's gateway gets those from the supervisor, in a file that the runner only hands
 * on.
 */
#pragma once

#include "supervisor/plan/plan.h"

/*
 * `callers_argv` is that of the tool that calls, or NULL for the agent. `channel` leads to the
 * supervisor. Returns the process, or -1.
 */
pid_t runner_start(struct run_context *context, const struct container *agent,
                   const json_t *callers_argv, int shim, int channel);
