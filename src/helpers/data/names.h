/*
 * Names are not cut out of the text and then looked up. The longest known name that the text starts
 * with is taken, so a column whose name has a comma, a dot or a bracket needs no quoting.
 */
#pragma once

#include "helpers/data/fault.h"

/* The number of the longest of `names` that is followed by one of `ends` or by nothing; or -1. */
int take_name(const char **text, const struct strv *names, const char *ends);

/* The same, with a fault that calls what is there instead an unknown `noun`. */
int take_known(const char **text, const struct strv *names, const char *ends, enum fault fault,
               const char *noun);
