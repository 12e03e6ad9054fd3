/* motte's own messages. They go to stderr a line at a time, escaped, behind "motte: ". */
#pragma once

#include "lib/base/strv.h"

#include <stdbool.h>

void say_set_quiet(bool quiet);
bool say_is_quiet(void);

void say(const char *format, ...) PRINTF(1, 2);         /* silent when quiet */
void say_detail(const char *format, ...) PRINTF(1, 2);  /* the same, indented and unprefixed */
void say_problem(const char *format, ...) PRINTF(1, 2); /* never silent */

/* As say, for a line that is soon out of date and so is left out of the history. */
void say_progress(const char *format, ...) PRINTF(1, 2);

/* The first few lines that say and say_problem have printed since the last call, unescaped. */
struct strv say_take_history(void);

/* Prints the pending error and returns EXIT_ERROR. */
int say_error(void);
