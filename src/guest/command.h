/* How process 1 of a container starts the box's command. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

/*
 * Starts the command that the file `start_file` describes (struct guest_start), as a job of its own
 * and, unless `terminal` is -1, in the foreground there.
 */
pid_t command_start(int start_file, int terminal);

/* Lowers this process's limits. 0 leaves one as it is. */
int command_limit(rlim_t processes, rlim_t file_size);
