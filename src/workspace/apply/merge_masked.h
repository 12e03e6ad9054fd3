/* Changes to files whose secrets the box never had: those that were masked, and those left out. */
#pragma once

#include "workspace/apply/merge.h"

/*
 * Decides a change that involves secrets or placeholders, once its outcome has `seen`. Returns 1 if
 * it decided, 0 if the change is an ordinary one, or -1. `fd` is open on the user's file.
 */
int merge_masked(struct merge *merge, const struct change *change, int fd);

/* Whether a conflict is one that --force does not settle. */
bool masked_resists_force(const struct merge_outcome *outcome);

/* git overwrites an ignored file without a word when it checks out a commit that has its path. */
void masked_guard_commits(const struct merge *merge);
