/* The prompt that follows a run. */
#pragma once

#include "state/run.h"

/* Asks a user at a terminal what to do with pending changes, or else prints the next steps. */
int offer_changes(const struct state *state, const struct run *run, bool may_ask);
