/* Runs whose motte was killed. The next command that opens one finalizes it. */
#pragma once

#include "state/run.h"

/*
 * If `run` has not ended and nobody holds it, finalizes its changes and closes its record. A run
 * that is still going is left alone, with run->end NULL.
 */
int run_recover(const struct state *state, struct run *run);
