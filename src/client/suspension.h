/*
 * While a run is suspended, as by Ctrl-Z, its supervisor records nothing, so no program in it can
 * start. A client says so, and does not leave its user to wonder.
 */
#pragma once

#include <sys/types.h>

/* Fails if the run is suspended now. */
int suspension_refuse(pid_t supervisor, const char *run_id);

/* Starts a child that says when it is suspended, until the returned descriptor is closed. */
int suspension_follow(pid_t supervisor, const char *run_id);
