/* Wildcards for one part of a path. Pure, and never slower than pattern length times name length.
 */
#pragma once

#include <stdbool.h>

/* Knows `*`, `?`, `[a-z]`, `[!a-z]` and `\`. The pattern and the name each end at a slash or NUL.
 */
bool glob_matches(const char *pattern, const char *name);

/* Whether a pattern has anything in it but plain characters. */
bool glob_is_wild(const char *pattern);

/* The part of `path` after its first; "" if there is none. */
const char *next_part(const char *path);
