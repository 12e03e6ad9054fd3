/*
 * The disk that holds a microvm's scratch space: a sparse file with an empty ext4 file system. 9p
 * would not do, since it holds no socket or FIFO. The host only writes this, and never reads it.
 *
 * The guest mounts such a disk before its snapshot is taken, and each run gives it a new one in
 * that one's place. They are therefore all the same, byte for byte.
 */
#pragma once

/* Creates `name`, or empties it. Sets errno, and no message. */
int scratch_disk_make(int dir, const char *name);
