/* How far a name that was typed is from one that is known, for "did you mean". */
#pragma once

#include <stddef.h>

/* The edit distance, ignoring case; or SIZE_MAX if the two do not resemble each other. */
size_t spelling_distance(const char *typed, const char *known);
