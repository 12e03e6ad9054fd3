/*
 * The times that merged files get. make and Python judge by them, so a file keeps the box's time.
 * But a source that arrives after the user built from its old text must not look older than that
 * build, and only then is it dated anew.
 */
#pragma once

#include "workspace/apply/merge.h"

/* Sets the time in each outcome of a judged merge. */
void times_choose(struct merge *merge);

/* -1 and errno. A time of 0 leaves the present one. */
int time_set(int dir, const char *name, int64_t time_ns);
