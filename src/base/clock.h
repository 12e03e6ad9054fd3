/* The time, for measuring and for writing down. */
#pragma once

#include <stdint.h>

enum { NS_PER_MS = 1000 * 1000, NS_PER_S = 1000 * NS_PER_MS };

/* Nanoseconds on a clock that nobody can set. */
int64_t clock_ns(void);

/* The present in RFC 3339, in UTC and to the microsecond. Such stamps sort as text. */
struct stamp {
    char text[40];
};
struct stamp clock_stamp(void);
