/*
 * Freezing a tree of processes for a moment, in a way that job control does not see. A child of the
 * caller holds each thread in a ptrace stop, so the kernel resumes them all if either of the two
 * dies. A thread that cannot be traced, such as one under a debugger, is left running.
 */
#pragma once

#include "lib/base/scope.h"

#include <sys/types.h>

/* Freezes all that descends from `ancestor`. Returns the process that holds them, or -1 if none can
 * be. */
pid_t freeze_descendants(pid_t ancestor);

/* Resumes them. A `*freezer` of 0 or less is none. */
void thaw(pid_t *freezer);

#define AUTO_THAW SCOPED(thaw)
