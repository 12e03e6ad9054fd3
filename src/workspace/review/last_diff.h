/*
 * What `motte diff last` showed, noted on the workspace store. Another terminal or an agent may end
 * a run at any moment, and `motte apply last` must not then take one that nobody has read.
 */
#pragma once

#include "workspace/changeset/changeset.h"

#define LAST_DIFF_FILE "shown"

/* Does what it can. */
void last_diff_record(const struct state *state, const struct run *run,
                      const struct changeset *set);

/* Fails if something else was shown. */
int last_diff_check(int store, const struct changeset *set);

/* Once the user has dealt with that run, or with a later one. */
void last_diff_forget(const struct state *state, int store, const struct run *run);
