/* A policy's `setup`: building the image that its tasks start from. */
#pragma once

#include "policy/policy.h"
#include "state/state.h"

/* Sets `setup.built`. The policy's own image, if it has one, must have been pulled. */
int setup_build(struct policy *policy, const struct state *state, const char *workspace,
                bool emulate);
