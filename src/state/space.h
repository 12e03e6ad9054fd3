/*
 * Free space on the disk that holds the state folder. Two margins keep that disk usable:
 *
 *   the floor     a box that goes on writing when less than this is free is ended
 *   the reserve   reserve/ in the state folder: blocks and inodes that motte takes while there is
 *                 room, and releases when it needs some to finalize, apply or remove a run
 *
 * Both grow with the disk, up to a limit. Nothing depends on the reserve being there, so these
 * functions do what they can and report no error.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct space {
    uint64_t bytes, inodes;
};

struct disk {
    struct space free, floor, reserve; /* all zero where the file system does not count */
};

/* Of the disk that holds `fd`. */
struct disk space_measure(int fd);

/* Whether a box's `bytes` can be stored there and leave room to finalize its run. Else ENOSPC. */
bool space_has_room(int fd, uint64_t bytes);

/* These take the state folder. The first fills the reserve as far as there is room. */
void reserve_take(int state);
void reserve_release_if_needed(int state);
void reserve_restore(int state); /* takes it only if this process has released it */
