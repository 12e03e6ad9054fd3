/* Turning the steps that change git's values into steps that change a box's files. */
#pragma once

#include "workspace/apply/merge.h"

/* `steps` are those of the decided merge. `reason` is for the reflog. */
int git_values_as_files(const struct merge *merge, struct changes *steps, const char *reason,
                        struct changes *files);
