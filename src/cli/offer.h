/* The prompt that follows a run. */
#pragma once

#include "state/run.h"

/*
 * After a run with pending changes, asks a user at a terminal what to do, or prints the next steps.
 */
int offer_changes(const struct state *state, const struct run *run, bool may_ask);
