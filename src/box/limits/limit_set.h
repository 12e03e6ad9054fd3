/* The limits of a run, each with the means that enforces it on this machine. */
#pragma once

#include "box/limits/cgroup.h"
#include "policy/policy.h"

enum limit { LIMIT_CPU, LIMIT_MEMORY, LIMIT_PROCESSES, LIMIT_DISK, LIMIT_WALL_CLOCK, LIMIT_COUNT };

enum enforcer { BY_NOTHING, BY_CGROUP1, BY_CGROUP2, BY_RLIMIT, BY_AFFINITY, BY_WATCHDOG };

enum { MIB = 1 << 20 };

struct limit_setting {
    double value; /* in the unit of its policy key; 0 for none */
    enum enforcer by;
    bool is_explicit; /* by the policy, not by default */
    double spare;     /* allowed on top, for a boundary's runtime */
};

struct limit_set {
    struct limit_setting of[LIMIT_COUNT];
    struct cgroup cgroup;
    bool is_long_lived;   /* the box is to go on when one of its processes is killed for memory */
    bool has_outer_limit; /* a cgroup above motte limits memory */
    bool yields;          /* the box runs at a lower priority than motte */
    uint64_t tasks_max;   /* what a runtime's spare tasks may come to in the cgroups above motte */
};

/* Fails if the policy asks for a limit that nothing here can enforce. Set `is_long_lived` first. */
int limit_set_plan(struct limit_set *limits, const struct limits *wanted, const char *run_id);

/*
 * For a tool, whose box is in the run's cgroups. It has the run's other limits for itself, and any
 * tighter ones of its own are enforced by means that need no cgroup.
 */
int limit_set_narrow(struct limit_set *limits, const struct limits *wanted);

/* Makes the cgroups, if any. `helper` is as for cgroup_create. */
int limit_set_create(struct limit_set *limits, pid_t helper);

/* As cgroup_restore. */
bool limit_set_restore(const struct limit_set *limits);

/* By the box's first process: enters the cgroups, and takes its cores and its priority. */
int limit_set_enter(const struct limit_set *limits);

uint64_t limit_set_bytes(const struct limit_set *limits, enum limit limit);
uint64_t limit_set_scratch_bytes(const struct limit_set *limits);
uint64_t limit_set_tasks(const struct limit_set *limits); /* with the box's first process */

const char *limit_name(enum limit limit); /* "memory" */
const char *limit_key(enum limit limit);  /* "memory_mb" */
const char *enforcer_name(enum enforcer by);
bool enforcer_is_soft(enum enforcer by);

/* {value, by, soft} for one limit, and a map of those by key for all that are in force. */
json_t *limit_setting_describe(const struct limit_setting *setting);
json_t *limit_set_describe(const struct limit_set *limits);
