/*
 * Keeps a box from filling the disk that holds the state folder (state/space.h sets the minimum of
 * free space). While there is room, a check is one statfs. The box's folders are walked only when
 * the disk is under that minimum and still losing space, to tell whether this box is what takes it.
 */
#pragma once

#include "box/limits/usage.h"

struct disk_reserve_watch {
    int fd;                 /* of anything on that disk */
    struct disk disk;       /* at the last check */
    struct space last_free; /* what was free at the last walk, or the most since */
    int64_t last_room_ns;   /* when the disk last had room, or the box started */
    bool has_base;          /* there was a walk since then */
    struct space base;      /* what the box held at the first of those */
    bool is_near_minimum;   /* free space is falling, and near the minimum */
};

void disk_reserve_begin(struct disk_reserve_watch *watch);

/* Measures the disk, and returns whether disk_reserve_is_taken_by_box must be called. */
bool disk_reserve_is_low(struct disk_reserve_watch *watch);

/* Whether the box has grown since the disk last had room. */
bool disk_reserve_is_taken_by_box(struct disk_reserve_watch *watch,
                                  const struct usage_sources *sources);
