/* Acting for a command in a box, so that a shell sees one ordinary job. */
#pragma once

#include "lib/tty/terminal.h"

/*
 * Blocks the signals that are the command's to handle, and SIGIO and SIGPIPE. Returns a descriptor
 * for all but the last.
 */
int job_take_signals(void);

/* Whether a signal is the command's; and then, whether it is for all of its job. */
bool job_passes(int number, bool *to_job);

/* The next of those signals that the command does not learn of from its pty; or 0. */
int job_next_signal(int signals, const struct terminal *terminal);

/* The command has stopped, so this process does. Returns when it is continued. */
void job_suspend(struct terminal *terminal);
