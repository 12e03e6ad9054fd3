/* Whether the recorded runs that had an allow rule ever used it. */
#pragma once

#include "lib/net/rules.h"
#include "state/state.h"

struct use {
    bool seen;
    size_t idle_runs; /* with a whole record, that had the rule in force and did not use it */
};

/* Fills one of `uses` for each rule. What cannot be read is no evidence, and so no error. */
void uses_count(const struct state *state, const struct rules *rules, struct use *uses);
