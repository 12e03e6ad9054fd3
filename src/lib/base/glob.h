/*
 * Wildcards for one part of a path. Pure, and never slower than pattern length times name length.
 */
#pragma once

#include <stdbool.h>

/*
 * Knows `*`, `?`, `[a-z]`, `[!a-z]` and `\`. The pattern and the name each end at a slash or NUL.
 */
bool glob_matches(const char *pattern, const char *name);

/* The one name that a pattern matches, as a new string; NULL if it has wildcards. */
char *glob_literal(const char *pattern);

/* The part of `path` after its first; "" if there is none. */
const char *next_part(const char *path);

/* The pattern that matches just `text`, as a new string. */
char *glob_escape(const char *text);
