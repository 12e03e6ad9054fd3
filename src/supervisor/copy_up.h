/*
 * The supervisor's side of renaming a folder of an overlay (guest/copy_up.c). Each lift has a note
 * in the run's folder for as long as it lasts, by which it is taken back if the box ends half way.
 */
#pragma once

#include "lib/os/seccomp_listener.h"
#include "supervisor/session.h"

/* Returns true if the guest will say when the call may go on. */
bool copy_up_request(const struct session *session, const struct syscall *call);

/* The guest has ended the lift with this number. */
void copy_up_forget(const struct run *run, int lift);

/*
 * Once all boxes of the run have gone, and before its changes are collected. May be repeated.
 * What it cannot put back, it names and leaves to be collected where it is.
 */
void copy_up_roll_back(const struct run *run);
