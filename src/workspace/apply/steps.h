/*
 * Steps: a list of changes that goes from exactly what the trees have to exactly what they are to
 * have, and so can also be run backwards. Their details "old" and "new" are attributes.h's.
 */
#pragma once

#include "workspace/apply/merge.h"

/* Computes the steps of a decided merge. `keeps_old` stores all that they replace, for undo. */
int steps_plan(struct merge *merge, bool keeps_old, struct changes *steps);

/* Dates their files to the present, in the order of their old times. */
void steps_set_times_to_now(const struct changes *steps);

void steps_reverse(struct changes *steps);

bool steps_change_anything(const struct changes *steps);
