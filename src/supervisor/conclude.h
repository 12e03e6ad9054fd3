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
