/* The cgroups of one box. They are made only beneath the one that motte is in. */
#pragma once

#include "box/limits/cgroupfs.h"

#include <sys/types.h>

struct cgroup {
    int version;                    /* 1 or 2; 0 if none is available */
    char *dirs[CONTROLLER_COUNT];   /* NULL for a controller that is missing; in v2 all the same */
    char *leaf;                     /* v2: motte's own, since a parent may hold no process */
    bool scope;                     /* v2: the parent is systemd's, which removes it */
    bool borrowed;                  /* by a tool's box, which only enters it */
    int join_fds[CONTROLLER_COUNT]; /* v1 `tasks` files, or first the v2 folder */
};

/*
 * Finds the available controllers, and asks systemd for a scope if that helps. Makes no cgroup. A
 * box that `has_daemon` ends with that, which stays in the caller's unit, so its scope is tied to
 * no unit.
 */
void cgroup_plan(struct cgroup *cgroup, const struct own_cgroups *own, const char *run_id,
                 bool wants_cpu, bool has_daemon);

struct cgroup_limits {
    uint64_t memory_bytes, processes;
    double cores;
};

/* `helper` is a child that must move to `leaf` with the caller. */
int cgroup_create(struct cgroup *cgroup, const struct cgroup_limits *limits, pid_t helper);

/*
 * Whether the limits are gone, because the controllers were switched off. If so it sets them again
 * where it can, but the memory that the box already has no longer counts.
 */
bool cgroup_restore(const struct cgroup *cgroup, const struct cgroup_limits *limits);

/* Like fork, with clone's flags. `pidfd` may be NULL. The child must call cgroup_enter. */
pid_t cgroup_fork(const struct cgroup *cgroup, uint64_t flags, int *pidfd);

/* It has nothing to do if the child could start in its cgroup, as it usually does under v2. */
int cgroup_enter(const struct cgroup *cgroup);

struct cgroup_counters {
    uint64_t memory_kills, refused_forks, memory_peak;
};
struct cgroup_counters cgroup_counters(const struct cgroup *cgroup);

/* Undoes as much of cgroup_create as happened. The box must have gone. */
void cgroup_remove(const struct cgroup *cgroup);
void cgroup_free(struct cgroup *cgroup);
