/*
 * What goes together in a repository. Its files, index, HEAD and branches make sense only beside
 * each other: with half of them, git can neither merge the box's commit nor go on with its rebase.
 */
#pragma once

#include "workspace/merge.h"

bool change_is_branch(const struct change *change);

/* Whether the user's branch, which the step says they moved, has merged the box's commit since. */
bool checkout_has_merged(const struct merge *merge, const struct change *branch);

/* Whether the change is to the state of a rebase or the like, and is held back. */
bool checkout_is_stopped(const struct merge *merge, const struct change *change);

/* Once each change has its own verdict, holds back or drops those that depend on another. */
void checkout_judge(const struct merge *merge);
