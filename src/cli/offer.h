#pragma once

#include "state/run.h"

/* After a run with pending changes: asks a person at a terminal what to do, or says how to go on.
 */
int offer_changes(const struct state *state, const struct run *run, bool may_ask);
