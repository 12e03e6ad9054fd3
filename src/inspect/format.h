/* Formatting text for a terminal, in at most 100 columns. */
#pragma once

#include "lib/base/strv.h"

#include <stdio.h>

/* Prints `lead`, and then `text`, escaped and wrapped to stay to the right of it. */
void format_wrapped(FILE *out, const char *lead, const char *text);

/* "a, b and c", as a new string. Past `most` the rest are counted. */
char *format_list(const struct strv *items, size_t most);
