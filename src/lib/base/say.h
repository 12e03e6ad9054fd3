/* motte's own messages. They go to stderr a line at a time, escaped, behind "motte: ". */
#pragma once

#include "lib/base/scope.h"

#include <stdbool.h>

void say_set_quiet(bool quiet);
bool say_is_quiet(void);

void say(const char *format, ...) PRINTF(1, 2);         /* silent when quiet */
void say_detail(const char *format, ...) PRINTF(1, 2);  /* the same, indented and unprefixed */
void say_problem(const char *format, ...) PRINTF(1, 2); /* never silent */

/* Prints the pending error and returns EXIT_ERROR. */
int say_error(void);
