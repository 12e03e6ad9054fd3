/* The memory in the tmpfs mounts that a box with `nested: true` has made itself. */
#pragma once

#include "lib/base/strv.h"

#include <stdint.h>

/* `proc` is the box's /proc, and `pids` are its processes. */
uint64_t nested_tmpfs_bytes(int proc, const struct strv *pids);
