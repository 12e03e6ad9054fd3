/*
 * Migrating the changes that motte 0.1.0 stored. It kept them directly in the run's folder, with
 * git's data among them as files. They are captured again, with the user's folder in place of the
 * mirror, which is gone.
 */
#pragma once

#include "state/run.h"

bool migration_is_due(const struct run *run);

/* It can be interrupted and started again, and needs no lock. */
int migrate(const struct run *run);

/* Removes what version 1 stored. */
int migration_clear(const struct run *run);
