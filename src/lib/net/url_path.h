/*
 * The path of a request against the patterns of a rule. Servers disagree on what a path means: some
 * take %2F or a backslash for a slash, drop ";parameters", or merge slashes. So a path is read both
 * strictly and loosely. To be allowed it must match in both readings, and to be denied in either.
 * All of this is pure.
 */
#pragma once

#include <stdbool.h>

/* `text` with its %XX escapes undone, as a new string. */
char *url_decode(const char *text);

/* A new string in which all is escaped but letters, digits, -._~ and the bytes in `kept`. */
char *url_encode(const char *text, const char *kept);

/* False for a dot segment in either reading, a bad or doubled escape, a control or bad UTF-8. */
bool url_path_is_plain(const char *path);

/* In a pattern, `*` matches within a segment, and a segment `**` any number of them, or none. */
bool url_path_surely_matches(const char *pattern, const char *path);
bool url_path_may_match(const char *pattern, const char *path); /* in any letter case, too */
