/* A box never has the user's key, so where they sign their commits, that happens as these land. */
#pragma once

#include "workspace/apply/merge.h"

/* Signs the new commits that the refs among `steps` lead to, and gives those steps the new ids. */
int sign_steps(struct merge *merge, struct changes *steps);
