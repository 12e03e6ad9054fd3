/*
 * What motte and all its boxes can use together: the least that the host and any cgroup above this
 * process allow. A cgroup namespace hides the cgroups above its root, such as that of a whole pod.
 */
#pragma once

#include "box/limits/cgroupfs.h"

struct capacity {
    uint64_t memory_bytes;
    uint64_t processes; /* threads count too */
    double cores;       /* a cgroup may allow a fraction */
};

/* It reads /proc and /sys, so call it before this process is confined. */
struct capacity capacity_measure(void);

/* The memory alone, for a caller that has found its cgroups. */
uint64_t capacity_memory(const struct own_cgroups *own);

/*
 * The tightest limit of the cgroups alone, or UINT64_MAX: in bytes, in tasks, or in microseconds of
 * processor time a second.
 */
uint64_t capacity_of_cgroups(const struct own_cgroups *own, enum controller controller);
