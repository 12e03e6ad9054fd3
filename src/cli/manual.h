/* What is said of the commands, from their tables: help, the manual page and completions. */
#pragma once

#include "cli/command.h"

/* NULL if there is none. */
const struct command *command_find(const char *name);

void manual_print_help(FILE *out);
void manual_print_page(FILE *out); /* in roff */

/* Prints what the last of `words`, which follow "motte", could become; nothing for a file's name.
 */
void complete_print(FILE *out, char *const words[]);

extern const struct command *const commands[]; /* NULL-ended */
