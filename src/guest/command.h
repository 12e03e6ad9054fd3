/* How process 1 of a container starts the box's command. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

/*
 * Starts the command that the file `start_file` describes (struct guest_start), as a job of its own
 * and, unless `terminal` is -1, in the foreground there. Unless `launcher` is -1, it becomes the
 * command's LAUNCHER_CHANNEL.
 */
pid_t command_start(int start_file, int terminal, int launcher);

/* Starts an exec server that is confined as that command is. Takes `transport`. */
void command_start_exec_server(int start_file, int transport);

/* Lowers this process's limits. 0 leaves one as it is. */
int command_limit(rlim_t processes, rlim_t file_size);

/* Starts the sudo server with the command's limits, and has its execs recorded too. */
int command_start_sudo_server(int start_file);
