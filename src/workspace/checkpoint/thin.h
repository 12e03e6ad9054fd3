/* Keeping a run's checkpoints within their bounds, which docs/reference/checkpoints.md states. */
#pragma once

#include "workspace/checkpoint/history.h"

enum { CHECKPOINTS_NAMED_MAX = 100, CHECKPOINTS_UNNAMED_MAX = 100, CHECKPOINTS_RECENT = 10 };

#define CHECKPOINTS_BYTES_MAX (1LL << 30)

/* Drops checkpoints until there are few enough. Returns how many, or -1. */
int thin_by_count(struct history *history);

/*
 * Drops the oldest until their contents are small enough, and deletes each content that nothing
 * needs. `scans` are the latest snapshots of the box and the host, which are in no entry yet.
 */
int thin_by_size(struct history *history, const struct changes *const scans[2]);
