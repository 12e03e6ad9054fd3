/*
 * Signing the box's commits as they are applied, if the user signs theirs. A box never has the key.
 */
#pragma once

#include "workspace/apply/merge.h"

/* Signs the new commits that the refs among `steps` lead to, and gives those steps the new ids. */
int sign_steps(struct merge *merge, struct changes *steps);
