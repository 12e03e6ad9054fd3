/* What must be in the image store before a run is planned. Every way to start a box comes here. */
#pragma once

#include "policy/policy.h"
#include "state/state.h"

/* Pulls each image that the policy or one of its tools names, and that the store lacks, and builds
 * its `setup`. */
int images_prepare(struct policy *policy, const struct state *state, const char *workspace,
                   bool emulate);
