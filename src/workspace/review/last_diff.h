/*
 * What `motte diff last` showed, recorded in the workspace store. Another terminal or an agent may
 * end a run at any moment, and `motte apply last` must not then apply a run that nobody has read.
 */
#pragma once

#include "workspace/changeset/changeset.h"

#define LAST_DIFF_FILE "shown"

/* Ignores errors. */
void last_diff_record(const struct state *state, const struct run *run,
                      const struct changeset *set);

/* Fails if something else was shown. */
int last_diff_check(int store, const struct changeset *set);

/* Call it when the user has applied or discarded `run`. It keeps the record of a later run. */
void last_diff_forget(const struct state *state, int store, const struct run *run);
