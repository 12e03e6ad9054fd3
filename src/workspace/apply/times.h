/*
 * The modification times of applied files. make and Python compare times, so a file keeps the
 * box's. But a source file that arrives after the user built from its old text must not look older
 * than that build, and only then does it get the present time.
 */
#pragma once

#include "workspace/apply/merge.h"

/* Sets the time in each outcome of a decided merge. */
void times_choose(struct merge *merge);

/* -1 and errno. A time of 0 leaves the present one. */
int time_set(int dir, const char *name, int64_t time_ns);
