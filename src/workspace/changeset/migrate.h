/*
 * Version 1 kept a run's changes in its own folder, and git's data among them as files. Those are
 * captured once more, with the user's folder in place of the mirror, which is gone.
 */
#pragma once

#include "state/run.h"

bool migration_is_due(const struct run *run);

/* Can be cut short and begun again. Needs no lock. */
int migrate(const struct run *run);

/* Removes what version 1 stored. */
int migration_clear(const struct run *run);
