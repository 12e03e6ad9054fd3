/* The jobs for the shared store that no request asks for: copying records, and sweeping. */
#pragma once

#include <stdbool.h>

/* At the start, and after a reload. It sweeps now, and about once an hour from then on. */
void upkeep_begin(void);

void upkeep_note_ended_run(void);

/* Copies the last records without delay. Returns whether every ended run is in the store. */
bool upkeep_finish(void);
