/* The words in a rule's `methods` and `confirm`. */
#pragma once

#include <stdbool.h>

/*
 * The method in upper case, as a new string. NULL with an error for a word that is probably a
 * mistake: it would match no request, so nothing would be denied or confirmed.
 */
char *method_from_policy(const char *word);

/* Whether a policy must write this method with an = before it. */
bool method_needs_mark(const char *method);
