/*
 * The two timers of a long-lived box. Its deadline comes from the policy's wall clock, and each
 * run's watchdog enforces it. Its expiry can be moved, and its daemon enforces that.
 */
#pragma once

#include "lib/proto/daemon.h"

#include <stdbool.h>
#include <stdint.h>

struct box_timers {
    int64_t expire_ms; /* how long it runs before it expires, or 0 */
    enum on_expire on_expire;
    int64_t deadline_ns, expiry_ns; /* or 0 */
    int64_t frozen_ns;              /* since when the deadline stands still, or 0 */
};

/* "stop", "pause" or "pause-no-memory". */
const char *on_expire_name(enum on_expire action);

/* Returns false if either value is out of range. */
bool timers_set_expiry(struct box_timers *timers, uint64_t ms, int action);

/* A paused box does not expire. */
void timers_restart_expiry(struct box_timers *timers, bool is_paused);

/* In milliseconds since 1970, or 0. */
int64_t timers_expiry_time(const struct box_timers *timers);

/* Moves the deadline by the time for which the box was frozen. */
void timers_thaw(struct box_timers *timers);
