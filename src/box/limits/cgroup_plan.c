/*
 * Where the cgroups of a box can go. Under v1 that is beneath any of motte's own that it may write.
 *
 * Under v2 a cgroup that limits its children may hold no process, so motte needs one to itself, and
 * moves itself into a child of that one. Nor is the right to write enough: in a unit that is not
 * delegated, systemd switches the controllers off at its next reload, and the limits go with them.
 * If it has no such cgroup, motte asks systemd for a scope. That takes it out of its caller's unit,
 * so the scope is given the limits that were in force there.
 */
#include "box/limits/cgroup.h"

#include "box/limits/cgroupfs.h"
#include "box/limits/systemd.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <fnmatch.h>

#define LEAF "motte-supervisor"

enum { MOVE_TIMEOUT_MS = 5000, US_PER_S = 1000 * 1000 };

const char *const controller_names[CONTROLLER_COUNT] = {"memory", "pids", "cpu"};

static void plan_v1(struct cgroup *cgroup, const char *name, size_t wanted)
{
    for (size_t i = 0; i < wanted; i++) {
        AUTO_FREE char *own = cgroupfs_own(controller_names[i]);

        if (own && access(own, W_OK) == 0) {
            cgroup->dirs[i] = path_join(own, name);
            cgroup->version = 1;
        }
    }
}

/* `list_file` is the file of `parent` that lists the available controllers. */
static bool plan_beneath(struct cgroup *cgroup, const char *parent, const char *list_file,
                         const char *name, size_t wanted)
{
    if (access(parent, W_OK) < 0 || !cgroupfs_lists(parent, list_file, "memory"))
        return false;
    for (size_t i = 0; i < wanted; i++)
        if (cgroupfs_lists(parent, list_file, controller_names[i]))
            cgroup->dirs[i] = path_join(parent, name);
    cgroup->version = 2;
    return true;
}

static bool has_to_itself(const char *dir)
{
    AUTO_STRV struct strv members = {0};

    if (access(dir, W_OK) == 0 && cgroupfs_lists(dir, "cgroup.controllers", "memory"))
        cgroupfs_read_list(dir, "cgroup.procs", &members);
    return members.count == 1 && systemd_leaves_alone(dir);
}

static void tighten(uint64_t *limit, uint64_t other)
{
    if (other && other < *limit)
        *limit = other;
}

/* 0 for no limit. cpu.max holds a quota, or "max", and a period. */
static uint64_t cpu_us_per_s(const char *dir)
{
    AUTO_STRV struct strv fields = {0};

    cgroupfs_read_list(dir, "cpu.max", &fields);

    uint64_t period = fields.count == 2 ? strtoull(fields.items[1], NULL, 10) : 0;
    return period ? strtoull(fields.items[0], NULL, 10) * US_PER_S / period : 0;
}

static struct scope_limits limits_in_force(const char *own)
{
    struct scope_limits limits = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
    AUTO_FREE char *dir = xstrdup(own);

    for (; path_within(dir, CGROUP_ROOT); *strrchr(dir, '/') = '\0') {
        tighten(&limits.memory_bytes, cgroupfs_number(dir, "memory.max", NULL));
        tighten(&limits.tasks, cgroupfs_number(dir, "pids.max", NULL));
        tighten(&limits.cpu_us_per_s, cpu_us_per_s(dir));
    }
    return limits;
}

/* Returns the scope's folder, or NULL. systemd answers before it has moved the process. */
static char *move_to_scope(const char *own, const char *name)
{
    AUTO_FREE char *scope = xformat("%s.scope", name);

    if (systemd_request_scope(scope, own, limits_in_force(own)) < 0)
        return NULL;
    for (int64_t end = clock_ns() + (int64_t)MOVE_TIMEOUT_MS * NS_PER_MS; clock_ns() < end;) {
        AUTO_FREE char *now = cgroupfs_own(NULL);

        if (now && text_is(path_name(now), scope))
            return take(&now);
        usleep(1000);
    }
    return NULL;
}

static void plan_v2(struct cgroup *cgroup, const char *name, size_t wanted)
{
    AUTO_FREE char *own = cgroupfs_own(NULL);

    if (!own)
        return;
    /* The controllers are on already in the scope of this process's last run, and in the root. */
    if (fnmatch("*/motte-*.scope/" LEAF, own, 0) == 0)
        *strrchr(own, '/') = '\0';
    if (plan_beneath(cgroup, own, "cgroup.subtree_control", name, wanted))
        return;

    cgroup->scope = !has_to_itself(own);

    AUTO_FREE char *parent = cgroup->scope ? move_to_scope(own, name) : take(&own);
    if (parent && plan_beneath(cgroup, parent, "cgroup.controllers", name, wanted))
        cgroup->leaf = path_join(parent, LEAF);
}

void cgroup_plan(struct cgroup *cgroup, const char *run_id, bool wants_cpu)
{
    AUTO_FREE char *name = xformat("motte-%s", run_id);
    size_t wanted = wants_cpu ? CONTROLLER_COUNT : CONTROLLER_CPU;

    *cgroup = (struct cgroup){.join_fds = {-1, -1, -1}};
    if (access(CGROUP_ROOT "/cgroup.controllers", F_OK) == 0)
        plan_v2(cgroup, name, wanted);
    else
        plan_v1(cgroup, name, wanted);
}
