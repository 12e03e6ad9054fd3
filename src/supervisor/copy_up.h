/*
 * The supervisor's side of renaming a folder of an overlay, for which the box's init must first
 * copy the folder up (guest/copy_up.c). Meanwhile the run's folder holds a note, from which the
 * copy-up is rolled back if the box ends half way.
 */
#pragma once

#include "lib/os/seccomp_listener.h"
#include "supervisor/plan/plan.h"

/* `init` is the channel to the box's init. Returns true if the call must wait for its reply. */
bool copy_up_request(const struct box_plan *plan, int init, const struct syscall *call);

/* The init has finished the copy-up with this number. */
void copy_up_forget(const struct run *run, int number);

/*
 * Once all boxes of the run have gone, and before its changes are collected. May be repeated.
 * It reports what it cannot put back, and leaves that to be collected where it is.
 */
void copy_up_roll_back(const struct run *run);
