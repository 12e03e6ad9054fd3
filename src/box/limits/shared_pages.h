/* Shared memory that is in no file which a box's folders or descriptors lead to. */
#pragma once

#include "lib/base/strv.h"
#include "lib/os/channel.h"

#include <stdint.h>

/* The kernel's tables of System V objects in the box whose init is the pidfd `box`, or else -1. */
void shared_pages_open_system_v(int box, int tables[MESSAGE_FDS_MAX]);
uint64_t shared_pages_of_system_v(const int *tables);

/*
 * What `pids` have of anonymous shared mappings, and of memfds other than the `open_files`, which
 * are given as DEVICE:INODE. `proc` is the box's /proc.
 */
uint64_t shared_pages_only_mapped(int proc, const struct strv *pids, const struct strv *open_files);
