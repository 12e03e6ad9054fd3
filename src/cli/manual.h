/* Help, the manual page and completions, all generated from the table in commands.h. */
#pragma once

#include "cli/command.h"

struct command_row {
    const struct command *command;
    const char *group;
};

extern const struct command_row commands[]; /* ends in a row with no command */

/* NULL if there is none. */
const struct command *command_find(const char *name);

void manual_print_help(FILE *out);
void manual_print_page(FILE *out); /* in roff */

/*
 * Prints the completions of the last of `words`, which follow "motte". It prints nothing where a
 * file name belongs. With `with_groups`, a tab and the group follow the name of each command.
 */
void complete_print(FILE *out, char *const words[], bool with_groups);
