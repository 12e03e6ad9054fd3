/* Pausing and resuming a sandbox, and holding the requests that need it meanwhile. */
#pragma once

#include "frontends/serve/sandbox.h"

/*
 * For a step. Each returns 1 when the request may go on, and 0 until then. The first waits until
 * the sandbox is not changing. The second also needs it to run, and resumes it if it has
 * autoResume.
 */
int sandbox_await_settled(struct peer *peer);
int sandbox_await_running(struct peer *peer);

/* Fails for a request whose sandbox has ended, or has moved to the shared store. */
int sandbox_refuse_gone(struct peer *peer);
