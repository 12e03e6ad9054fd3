/*
 * What the gateways of one run count together, in memory that they share. A tool has a new gateway
 * for each call, and must not get a new allowance with it.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { COUNTED_BOXES = 33, COUNTED_SECRETS = 64 };

/* All zeroes at first. */
struct run_counters {
    struct run_totals {
        atomic_bool has_read_untrusted;
        _Atomic uint64_t uploaded, downloaded;
    } totals;
    struct box_counters {
        _Atomic uint64_t uploaded;
        _Atomic uint64_t requests[COUNTED_SECRETS];
    } boxes[COUNTED_BOXES]; /* the agent's, and one for each tool */
};
