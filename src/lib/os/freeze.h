/*
 * Freezing a tree of processes, in a way that job control does not see. A child of the caller holds
 * each thread in a ptrace stop, so the kernel resumes them all if either of the two dies.
 */
#pragma once

#include "lib/base/scope.h"

#include <sys/types.h>

/*
 * For a moment: freezes all that descends from `ancestor`, but for a thread that cannot be traced,
 * such as one under a debugger. Returns the process that holds them, or -1 if none can be.
 */
pid_t freeze_descendants(pid_t ancestor);

/* Resumes them. A `*freezer` of 0 or less is none. */
void thaw(pid_t *freezer);

#define AUTO_THAW SCOPED(thaw)

/*
 * For any length of time: what cannot be traced gets SIGSTOP, and the processes can be killed
 * meanwhile. The caller goes on, since a thread may be waiting for it.
 */
struct freezer {
    pid_t pid;
    int channel; /* gets one message, whose value says whether all is frozen */
};

int freezer_start(struct freezer *freezer, const pid_t *ancestors, size_t count);

/* Returns when they have been resumed. Does nothing if its `pid` is 0. */
void freezer_release(struct freezer *freezer);
