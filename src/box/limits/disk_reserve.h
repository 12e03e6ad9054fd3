/*
 * Keeps a box from filling the disk that holds the state folder (state/space.h has the floor).
 * While there is room, a look is one statfs. The box's folders are walked only when the disk is
 * under the floor and still losing space, to tell whether this box is what takes it.
 */
#pragma once

#include "box/limits/usage.h"

struct floor_watch {
    int fd;             /* of anything on that disk */
    struct disk disk;   /* at the last look */
    struct space mark;  /* what was free at the last walk, or the most since */
    int64_t roomy_ns;   /* when the disk last had room, or the box started */
    bool has_base;      /* there was a walk since then */
    struct space base;  /* what the box held at the first of those */
    bool is_closing_in; /* free space is falling, and near the floor */
};

void floor_begin(struct floor_watch *watch);

/* Measures the disk, and says whether floor_blames must be asked. */
bool floor_look(struct floor_watch *watch);

/* Whether the box has grown since the disk last had room. */
bool floor_blames(struct floor_watch *watch, const struct gauges *gauges);
