/* Counts for the whole server, in Prometheus's format. None names a tenant or a box. */
#pragma once

#include "frontends/serve/peer.h"

struct metrics {
    uint64_t answers[6]; /* by the first digit of their status */
    uint64_t connections_refused;
    uint64_t boxes_started, boxes_failed, boxes_expired, quota_refusals;
    uint64_t refused_full, refused_draining;
    uint64_t boxes_moved, boxes_claimed, shared_sweeps, shared_failures;
    uint64_t start_ns;
    uint64_t commands;
};

extern struct metrics metrics;

int metrics_show(struct peer *peer);
