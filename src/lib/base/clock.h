/* The time, for measuring and for writing down. */
#pragma once

#include <stdint.h>
#include <time.h>

enum { NS_PER_MS = 1000 * 1000, NS_PER_S = 1000 * NS_PER_MS };

/* Nanoseconds on a clock that nobody can set. */
int64_t clock_ns(void);

int64_t clock_real_ns(void); /* since 1970 */

/* The present by the clock that dates files: none that changes from now on gets an earlier time. */
int64_t clock_file_ns(void);

static inline int64_t timespec_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec);
}

/* The present in RFC 3339, in UTC and to the microsecond. Such stamps sort as text. */
struct stamp {
    char text[40];
};
struct stamp clock_stamp(void);
