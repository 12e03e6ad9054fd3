/*
 * What the gateways of one run count together, in memory that they share. A tool has a new gateway
 * for each call, and must not get a new allowance with it.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { TALLY_BOXES = 33, TALLY_SECRETS = 64 };

/* All zeroes at first. */
struct run_tally {
    struct run_totals {
        atomic_bool has_read_untrusted;
        _Atomic uint64_t uploaded, downloaded;
    } totals;
    struct box_tally {
        _Atomic uint64_t uploaded;
        _Atomic uint64_t requests[TALLY_SECRETS];
    } boxes[TALLY_BOXES]; /* the agent's, and one for each tool */
};
