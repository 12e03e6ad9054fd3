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

/*
 * What the boxes may have together. The rest is a reserve: for the server, and for what a box takes
 * before its watchdog sees it.
 */
struct capacity capacity_for_boxes(struct capacity all);

uint64_t capacity_of_host_memory(void);

/*
 * The tightest limit of the cgroups alone, or UINT64_MAX: in bytes, in tasks, or in microseconds of
 * processor time a second. If there is one, `*dir` gets its folder. `dir` may be NULL.
 */
uint64_t capacity_of_cgroups(const struct own_cgroups *own, enum controller controller, char **dir);
