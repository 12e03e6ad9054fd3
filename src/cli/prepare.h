#pragma once

#include "policy/policy.h"
#include "state/state.h"

/* If the run needs a snapshot that is missing or stale, asks the person at the terminal, if any. */
int offer_preparation(const struct policy *policy, const struct state *state, bool emulate);
