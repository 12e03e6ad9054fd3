/*
 * What a server with a `drain` time does before it stops. It takes no new work, and serves its
 * boxes until none is running or the time is up. Then it saves the rest as files. With a shared
 * store, each box moves there as soon as it is saved. The server tries that until it is killed,
 * since its own disk may be thrown away.
 */
#pragma once

#include "frontends/serve/sandbox.h"

/* Starts to drain, or else cuts the wait short. Returns false if the server is to stop at once. */
bool drain_advance(void (*when_drained)(void));

/* For a sandbox's task, while the server drains. */
void drain_step(struct sandbox *sandbox);
