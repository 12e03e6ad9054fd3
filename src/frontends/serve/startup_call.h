/* Running a template's start command in a new box (builds/startup.h), for a request that waits. */
#pragma once

#include "frontends/serve/peer.h"

/*
 * For a step, once the request's sandbox is ready. Returns 1 when the ready check has passed, and 0
 * until then. It keeps its state in the request's `job`, which startup_call_drop frees.
 */
int startup_call_step(struct peer *peer);
void startup_call_drop(struct peer *peer);
