/*
 * The box's network namespace: a loopback device, and no way out but its listeners. It is the
 * slowest thing in a box to make, so the supervisor does that while the box's init builds the root.
 */
#pragma once

#include "box/listeners.h"

/* Makes it in the user namespace `owner`, and opens the listeners. Returns its descriptor. */
int network_make(int owner, struct listeners *listeners);
