#pragma once

#include <sys/types.h>

/*
 * Starts the command that the file `order` describes (struct guest_start), as a job of its own and,
 * unless `terminal` is -1, in the foreground there.
 */
pid_t command_start(int order, int terminal);
