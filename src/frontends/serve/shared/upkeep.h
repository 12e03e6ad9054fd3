/* The jobs on the shared store that no request asks for: settling moves, copying records, and
 * sweeping. */
#pragma once

#include <stdbool.h>

/* At the start, and after a reload. It sweeps now, and about once an hour from then on. */
void upkeep_begin(void);

void upkeep_note_ended_run(void);
void upkeep_note_failed_claim(void);

/* For the end of a drain. Returns whether every move is settled, and every ended run is copied. */
bool upkeep_finish(void);
