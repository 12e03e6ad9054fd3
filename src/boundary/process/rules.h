/* A mount plan as Landlock rules alone. */
#pragma once

#include "boundary/process/syscall_broker.h"

/* Fills in the syscall broker's rules and its lists. Fails for what takes a mount to give. */
int rules_from_mounts(struct syscall_broker *broker, const struct mount_plan *mounts);
