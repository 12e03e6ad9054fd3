/* The end of a run, whether it finished or was killed. */
#pragma once

#include "record/writer.h"
#include "state/run.h"

/*
 * The last steps of any run, finished or killed: finalizes its changes, records them and `end` (the
 * fields of run.end, taken), and marks the run as ended. With `record` NULL nothing is recorded.
 */
int conclude(const struct state *state, struct run *run, struct record *record, json_t *end,
             json_t **changes);

/*
 * If `run` has not ended and nobody holds it, finalizes its changes and closes its record. A run
 * that is still going is left alone, with run->end NULL.
 */
int run_recover(const struct state *state, struct run *run);
