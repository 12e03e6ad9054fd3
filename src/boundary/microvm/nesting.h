/* Whether the command may make user namespaces, which Chromium's own sandbox is built of. */
#pragma once

#include "policy/policy.h"

/* They open much of a kernel to attack, so only a browser gets them, and only of its guest's. */
static inline bool guest_may_nest(const struct policy *policy)
{
    return policy->boundary == BOUNDARY_MICROVM && policy->sites.count;
}
