/* What `motte apply` and `motte undo` share. */
#pragma once

#include "workspace/apply/merge.h"

/* Opens the user's own folders as the roots of a merge. */
int apply_open_trees(struct merge *merge);

/* Tells what a merge that has landed did beyond writing what was asked for. */
void apply_tell_results(const struct merge *merge, const struct changes *steps);
