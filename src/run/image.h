/* `filesystem.image`: a root that is not made of the host's system folders. */
#pragma once

#include "box/view.h"
#include "policy/policy.h"
#include "state/run.h"

/* Before the agent starts, for its box and for each tool's. Does nothing without an image. */
int image_plan(const struct policy *policy, const struct state *state, const struct run *run,
               struct view *view);
