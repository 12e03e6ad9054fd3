/*
 * A tool's shim, which is this same program mounted under the tool's name. It asks for the call
 * to be run, and then behaves as the tool does: its streams, terminal, signals and exit status.
 */
#pragma once

#include <stdbool.h>

/* Makes the socket on which the supervisor accepts this box's shims. */
int shim_listen(void);

/*
 * Returns the exit status. A launcher that calls for a process behind its boundary passes
 * `decided`, which is called before any stream is touched. It must not return if the caller may run
 * the program itself.
 */
int shim_main(const char *tool, char **argv, void (*decided)(bool unboxed));
