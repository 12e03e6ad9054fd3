/*
 * An image's fingerprint: a hash of the stat of its files, which detects a change without reading
 * them.
 */
#pragma once

#include "lib/base/hash.h"

#include <time.h>

struct fingerprint {
    struct hash hash;
    struct timespec newest; /* of the times of change, which no user can set */
};

/* Of a file, or of a folder and all beneath it on the same mount. */
int fingerprint_take(int source, struct fingerprint *print);

/* Waits until a further change would get a later time than any that was seen. */
void fingerprint_wait_for_tick(const struct fingerprint *print);
