/* With no mounts, what a container has at places of motte's choice lies in the run's folder. */
#pragma once

#include "boundary/boundary.h"

/* Makes the steward's folder, and points the directory and the variables at the real places. */
int layout_make(struct steward *steward, const struct wall_plan *plan);
