/* The questions about pending changes, before a run and after it. */
#pragma once

#include "state/run.h"

/*
 * Asks a user at a terminal whether to start from run `id`, which last used the kept `home`, and
 * returns 1 for yes. Otherwise it says that it did not ask. `applies` is for --apply.
 */
int offer_continuing(const char *id, const char *home, bool applies);

/* Asks a user at a terminal what to do with pending changes, or else prints the next steps. */
int offer_changes(const struct state *state, const struct run *run, bool may_ask);
