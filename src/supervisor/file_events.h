/* The `file` events of a run, less what would give one of its secrets away. */
#pragma once

#include "record/writer.h"
#include "state/run.h"

/* `changes` has the fields of each, as workspace_finalize gives them. */
int file_events_record(const struct run *run, struct record *record, const json_t *changes);
