/* Which ports of a box's loopback are its own, so that a client may be connected to them. Pure. */
#pragma once

#include "box/listeners.h"
#include "policy/policy.h"

/* Fails if a connection to that port would lead out of the box, through the gateway. */
int box_port_check(const struct policy *policy, const struct listeners *listeners, unsigned port);
