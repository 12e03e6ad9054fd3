/*
 * The programs that a box has tried to start, for the advice after its run. The box chooses all of
 * this, so nothing is looked up on the host while it runs: it could time the answer.
 */
#pragma once

#include "lib/base/json.h"

enum { PROGRAMS_SEEN_MAX = 1024 };

/*
 * *seen is NULL or an object. A key is a path, or a name that was searched for on PATH. Its value
 * is true if the box may have lacked it, and false if it had one of its own, outside the system's
 * folders. `argv` is NULL for an exec of a file that does not exist.
 */
void programs_seen_add(json_t **seen, const char *path, char *const argv[]);
