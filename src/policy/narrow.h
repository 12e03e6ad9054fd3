/* What a client may take away from a policy. */
#pragma once

#include "policy/policy.h"

int policy_narrow(struct policy *policy, const json_t *narrowing);
