/* A view as Landlock rules alone. */
#pragma once

#include "boundary/process/syscall_broker.h"

/* Fills in the steward's rules and its lists. Fails for what takes a mount to give. */
int rules_from_view(struct steward *steward, const struct view *view);
