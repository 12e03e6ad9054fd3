/* The commands that a shell script plainly runs. It expands nothing, so it is only for guesses. */
#pragma once

typedef void shell_visitor(void *context, char *const argv[]);

/*
 * Visits each command without its quotes and redirections, and without leading words such as `if`,
 * `sudo` and NAME=VALUE. It looks into `eval` and `sh -c`, a few levels deep. Pure.
 */
void shell_each_command(const char *script, shell_visitor *visit, void *context);

/* The script that a command such as `bash -lc SCRIPT` runs, or NULL. */
const char *shell_script_of(char *const argv[]);
