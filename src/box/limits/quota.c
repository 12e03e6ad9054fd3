#include "box/limits/quota.h"

#include "lib/base/error.h"

#include <sched.h>
#include <sys/sysinfo.h>

enum { DEFAULT_PROCESSES = 4096, DEFAULT_MEMORY_PERCENT = 75, PROCESSES_MAX = 4 << 20 };

static const struct {
    const char *name, *key;
} limit_words[LIMIT_COUNT] = {
    [LIMIT_CPU] = {"cpu", "cpu"},
    [LIMIT_MEMORY] = {"memory", "memory_mb"},
    [LIMIT_PROCESSES] = {"processes", "max_processes"},
    [LIMIT_DISK] = {"disk", "disk_mb"},
    [LIMIT_WALL_CLOCK] = {"wall_clock", "wall_clock_s"},
};

const char *limit_name(enum limit limit)
{
    return limit_words[limit].name;
}

const char *limit_key(enum limit limit)
{
    return limit_words[limit].key;
}

const char *enforcer_name(enum enforcer by)
{
    static const char *const names[] = {
        [BY_NOTHING] = "nothing",   [BY_CGROUP1] = "cgroup1",   [BY_CGROUP2] = "cgroup2",
        [BY_RLIMIT] = "rlimit",     [BY_AFFINITY] = "affinity", [BY_TMPFS] = "tmpfs and watchdog",
        [BY_WATCHDOG] = "watchdog",
    };

    return names[by];
}

bool enforcer_is_soft(enum enforcer by)
{
    return by == BY_WATCHDOG || by == BY_TMPFS;
}

static struct bound make_bound(double asked, uint64_t otherwise, enum enforcer by)
{
    double value = asked > 0 ? asked : (double)otherwise;

    return (struct bound){value, value > 0 ? by : BY_NOTHING, asked > 0};
}

static enum enforcer best(const struct cgroup *cgroup, enum controller controller,
                          enum enforcer otherwise)
{
    return !cgroup->dirs[controller] ? otherwise : cgroup->version == 2 ? BY_CGROUP2 : BY_CGROUP1;
}

/* Memory never falls to RLIMIT_AS: Node and the JVM reserve far more than they will touch. */
int quota_plan(struct quota *quota, const struct limits *limits, const char *run_id)
{
    const struct cgroup *cgroup = &quota->cgroup;
    struct sysinfo host;

    if (sysinfo(&host) < 0)
        return fail_errno("cannot tell how much memory there is");
    cgroup_plan(&quota->cgroup, run_id, limits->cpu > 0);

    uint64_t memory = (uint64_t)host.totalram * host.mem_unit / MIB * DEFAULT_MEMORY_PERCENT / 100;
    quota->of[LIMIT_CPU] = make_bound(limits->cpu, 0, best(cgroup, CONTROLLER_CPU, BY_AFFINITY));
    quota->of[LIMIT_MEMORY] =
        make_bound((double)limits->memory_mb, memory, best(cgroup, CONTROLLER_MEMORY, BY_WATCHDOG));
    quota->of[LIMIT_PROCESSES] = make_bound((double)limits->max_processes, DEFAULT_PROCESSES,
                                            best(cgroup, CONTROLLER_PIDS, BY_RLIMIT));
    quota->of[LIMIT_DISK] = make_bound((double)limits->disk_mb, 0, BY_TMPFS);
    quota->of[LIMIT_WALL_CLOCK] = make_bound(limits->wall_clock_s, 0, BY_WATCHDOG);

    if (quota->of[LIMIT_CPU].by == BY_AFFINITY && limits->cpu > (double)(uint64_t)limits->cpu)
        return fail("cannot enforce `cpu: %g`: a part of a core needs a cgroup, and none is to be "
                    "had here; ask for whole cores, or see `motte doctor`",
                    limits->cpu);
    return 0;
}

int quota_narrow(struct quota *quota, const struct limits *limits)
{
    const struct bound own[LIMIT_COUNT] = {
        [LIMIT_CPU] = {limits->cpu, BY_AFFINITY, true},
        [LIMIT_MEMORY] = {(double)limits->memory_mb, BY_WATCHDOG, true},
        [LIMIT_PROCESSES] = {(double)limits->max_processes, BY_RLIMIT, true},
        [LIMIT_DISK] = {(double)limits->disk_mb, BY_TMPFS, true},
        [LIMIT_WALL_CLOCK] = {limits->wall_clock_s, BY_WATCHDOG, true},
    };

    if (limits->cpu > (double)(uint64_t)limits->cpu)
        return fail("cannot enforce `cpu: %g`: a tool can be given only whole cores", limits->cpu);
    quota->cgroup.borrowed = true;
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (own[limit].value > 0 &&
            (!quota->of[limit].by || own[limit].value < quota->of[limit].value))
            quota->of[limit] = own[limit];
    return 0;
}

uint64_t quota_bytes(const struct quota *quota, enum limit limit)
{
    return (uint64_t)(quota->of[limit].value + quota->of[limit].spare) * MIB;
}

uint64_t quota_scratch_bytes(const struct quota *quota)
{
    /* Past the memory limit, so that filling it is reported as that. */
    return quota_bytes(quota, LIMIT_DISK) ?: 2 * quota_bytes(quota, LIMIT_MEMORY);
}

uint64_t quota_tasks(const struct quota *quota)
{
    const struct bound *bound = &quota->of[LIMIT_PROCESSES];
    uint64_t tasks = (uint64_t)(bound->value + bound->spare) + 1;

    return tasks < PROCESSES_MAX ? tasks : PROCESSES_MAX;
}

int quota_create(struct quota *quota, pid_t helper)
{
    struct cgroup_limits limits = {quota_bytes(quota, LIMIT_MEMORY), quota_tasks(quota),
                                   quota->of[LIMIT_CPU].value};

    return cgroup_create(&quota->cgroup, &limits, helper);
}

/* Counts on from the present core, so that boxes side by side do not all take the first. */
static int take_cores(int count)
{
    cpu_set_t allowed, taken;
    size_t first = (size_t)sched_getcpu();

    CPU_ZERO(&taken);
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return -1;
    for (size_t i = 0; i < CPU_SETSIZE && CPU_COUNT(&taken) < count; i++)
        if (CPU_ISSET((first + i) % CPU_SETSIZE, &allowed))
            CPU_SET((first + i) % CPU_SETSIZE, &taken);
    return sched_setaffinity(0, sizeof taken, &taken);
}

int quota_enter(const struct quota *quota)
{
    if (quota->of[LIMIT_CPU].by == BY_AFFINITY && take_cores((int)quota->of[LIMIT_CPU].value) < 0)
        return fail_errno("cannot bind the box to its cores");
    return cgroup_enter(&quota->cgroup);
}

json_t *bound_describe(const struct bound *bound)
{
    json_int_t whole = (json_int_t)bound->value;

    return json_pack("{so ss sb so*}", "value",
                     bound->value > (double)whole ? json_real(bound->value) : json_integer(whole),
                     "by", enforcer_name(bound->by), "soft", enforcer_is_soft(bound->by), "spare",
                     bound->spare > 0 ? json_integer((json_int_t)bound->spare) : NULL);
}

json_t *quota_describe(const struct quota *quota)
{
    json_t *limits = json_object();

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (quota->of[limit].by != BY_NOTHING)
            json_object_set_new(limits, limit_key(limit), bound_describe(&quota->of[limit]));
    return limits;
}
