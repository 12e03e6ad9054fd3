/* With no mounts, what a container has at places of motte's choice lies in the run's folder. */
#pragma once

#include "boundary/process/syscall_broker.h"

/*
 * Makes the syscall broker's folder, and points the directory and the variables at the real places.
 */
int layout_make(struct syscall_broker *broker, const struct boundary_plan *plan);
