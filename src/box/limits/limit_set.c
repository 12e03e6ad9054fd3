#include "box/limits/limit_set.h"

#include "box/limits/capacity.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"

#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum { DEFAULT_PROCESSES = 4096, PROCESSES_MAX = 4 << 20 };

static const struct {
    const char *name, *key;
} limit_names[LIMIT_COUNT] = {
    [LIMIT_CPU] = {"cpu", "cpu"},
    [LIMIT_MEMORY] = {"memory", "memory_mb"},
    [LIMIT_PROCESSES] = {"processes", "max_processes"},
    [LIMIT_DISK] = {"disk", "disk_mb"},
    [LIMIT_WALL_CLOCK] = {"wall_clock", "wall_clock_s"},
};

const char *limit_name(enum limit limit)
{
    return limit_names[limit].name;
}

const char *limit_key(enum limit limit)
{
    return limit_names[limit].key;
}

const char *enforcer_name(enum enforcer by)
{
    static const char *const names[] = {
        [BY_NOTHING] = "nothing", [BY_CGROUP1] = "cgroup1",   [BY_CGROUP2] = "cgroup2",
        [BY_RLIMIT] = "rlimit",   [BY_AFFINITY] = "affinity", [BY_WATCHDOG] = "watchdog",
    };

    return names[by];
}

bool enforcer_is_soft(enum enforcer by)
{
    return by == BY_WATCHDOG;
}

static struct limit_setting make_setting(double asked, uint64_t otherwise, enum enforcer by)
{
    double value = asked > 0 ? asked : (double)otherwise;

    return (struct limit_setting){value, value > 0 ? by : BY_NOTHING, asked > 0};
}

static enum enforcer best(const struct cgroup *cgroup, enum controller controller,
                          enum enforcer otherwise)
{
    return !cgroup->dirs[controller] ? otherwise : cgroup->version == 2 ? BY_CGROUP2 : BY_CGROUP1;
}

/* The rest is for motte itself, and for whatever else runs beside it. */
static uint64_t default_share(uint64_t all)
{
    return MAX(all / 4 * 3, 1);
}

/* Whether priorities count only among the processes of motte's cgroup. */
static bool has_own_processor_share(const struct own_cgroups *own)
{
    const char *dir = own->dirs[CONTROLLER_CPU];
    AUTO_FREE char *sign = dir ? path_join(dir, own->is_v2 ? "cpu.weight" : "release_agent") : NULL;

    return sign && (access(sign, F_OK) == 0) == own->is_v2; /* under v1, only the root has that */
}

/* Memory is never limited by RLIMIT_AS: Node and the JVM reserve far more than they will touch. */
int limit_set_plan(struct limit_set *limits, const struct limits *wanted, const char *run_id)
{
    const struct cgroup *cgroup = &limits->cgroup;
    AUTO_OWN_CGROUPS struct own_cgroups own = cgroupfs_own();
    uint64_t host = capacity_of_host_memory();
    uint64_t allowed = capacity_of_cgroups(&own, CONTROLLER_MEMORY, NULL);
    uint64_t memory = default_share(MIN(host, allowed) / MIB);
    uint64_t tasks = default_share(capacity_of_cgroups(&own, CONTROLLER_PIDS, NULL));

    cgroup_plan(&limits->cgroup, &own, run_id, wanted->cpu > 0, limits->is_long_lived);
    limits->has_outer_limit = allowed < host;
    limits->yields = limits->has_outer_limit && !cgroup->dirs[CONTROLLER_MEMORY] &&
                     has_own_processor_share(&own);
    limits->tasks_max = tasks;
    limits->of[LIMIT_CPU] = make_setting(wanted->cpu, 0, best(cgroup, CONTROLLER_CPU, BY_AFFINITY));
    limits->of[LIMIT_MEMORY] = make_setting((double)wanted->memory_mb, memory,
                                            best(cgroup, CONTROLLER_MEMORY, BY_WATCHDOG));
    limits->of[LIMIT_PROCESSES] =
        make_setting((double)wanted->max_processes, MIN(tasks, DEFAULT_PROCESSES),
                     best(cgroup, CONTROLLER_PIDS, BY_RLIMIT));
    limits->of[LIMIT_DISK] = make_setting((double)wanted->disk_mb, 0, BY_WATCHDOG);
    limits->of[LIMIT_WALL_CLOCK] = make_setting(wanted->wall_clock_s, 0, BY_WATCHDOG);

    if (limits->of[LIMIT_CPU].by == BY_AFFINITY && wanted->cpu > (double)(uint64_t)wanted->cpu)
        return fail("cannot enforce `cpu: %g`: a fraction of a core needs a cgroup, and none is "
                    "available here; ask for whole cores, or see `motte doctor`",
                    wanted->cpu);
    return 0;
}

int limit_set_narrow(struct limit_set *limits, const struct limits *wanted)
{
    const struct limit_setting own[LIMIT_COUNT] = {
        [LIMIT_CPU] = {wanted->cpu, BY_AFFINITY, true},
        [LIMIT_MEMORY] = {(double)wanted->memory_mb, BY_WATCHDOG, true},
        [LIMIT_PROCESSES] = {(double)wanted->max_processes, BY_RLIMIT, true},
        [LIMIT_DISK] = {(double)wanted->disk_mb, BY_WATCHDOG, true},
        [LIMIT_WALL_CLOCK] = {wanted->wall_clock_s, BY_WATCHDOG, true},
    };

    if (wanted->cpu > (double)(uint64_t)wanted->cpu)
        return fail("cannot enforce `cpu: %g`: a tool can be given only whole cores", wanted->cpu);
    limits->cgroup.borrowed = true;
    limits->is_long_lived = false;
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (own[limit].value > 0 &&
            (!limits->of[limit].by || own[limit].value < limits->of[limit].value))
            limits->of[limit] = own[limit];
    return 0;
}

uint64_t limit_set_bytes(const struct limit_set *limits, enum limit limit)
{
    return (uint64_t)(limits->of[limit].value + limits->of[limit].spare) * MIB;
}

uint64_t limit_set_scratch_bytes(const struct limit_set *limits)
{
    uint64_t memory = limit_set_bytes(limits, LIMIT_MEMORY);
    /* Larger than the memory limit, so that filling it is reported as hitting that limit. */
    uint64_t bytes = limit_set_bytes(limits, LIMIT_DISK) ?: 2 * memory;

    /* But to kill a process frees none of it, and one must be able to start that removes a file. */
    return limits->is_long_lived ? MIN(bytes, memory / 4 * 3) : bytes;
}

uint64_t limit_set_tasks(const struct limit_set *limits)
{
    const struct limit_setting *setting = &limits->of[LIMIT_PROCESSES];
    uint64_t own = (uint64_t)setting->value;
    uint64_t with_spare = MIN(own + (uint64_t)setting->spare, limits->tasks_max ?: UINT64_MAX);

    return MIN(MAX(own, with_spare) + 1, PROCESSES_MAX);
}

static struct cgroup_limits for_cgroup(const struct limit_set *limits)
{
    return (struct cgroup_limits){limit_set_bytes(limits, LIMIT_MEMORY), limit_set_tasks(limits),
                                  limits->of[LIMIT_CPU].value};
}

int limit_set_create(struct limit_set *limits, pid_t helper)
{
    struct cgroup_limits wanted = for_cgroup(limits);

    return cgroup_create(&limits->cgroup, &wanted, helper);
}

bool limit_set_restore(const struct limit_set *limits)
{
    struct cgroup_limits wanted = for_cgroup(limits);

    return cgroup_restore(&limits->cgroup, &wanted);
}

/* Counts on from the present core, so that boxes side by side do not all take the first. */
static int pin_to_cores(int count)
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

int limit_set_enter(const struct limit_set *limits)
{
    if (limits->of[LIMIT_CPU].by == BY_AFFINITY &&
        pin_to_cores((int)limits->of[LIMIT_CPU].value) < 0)
        return fail_errno("cannot bind the box to its cores");
    /* Many busy processes must not keep the watchdog from the processor. */
    if (limits->yields)
        setpriority(PRIO_PROCESS, 0, PRIO_MAX - 1);
    /* If the kernel must kill for the outer limit, it takes a box's process, and none of motte's.
     */
    if (limits->has_outer_limit)
        write_setting(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    return cgroup_enter(&limits->cgroup);
}

json_t *limit_setting_describe(const struct limit_setting *setting)
{
    json_int_t whole = (json_int_t)setting->value;

    return json_pack("{so ss sb so*}", "value",
                     setting->value > (double)whole ? json_real(setting->value)
                                                    : json_integer(whole),
                     "by", enforcer_name(setting->by), "soft", enforcer_is_soft(setting->by),
                     "spare", setting->spare > 0 ? json_integer((json_int_t)setting->spare) : NULL);
}

json_t *limit_set_describe(const struct limit_set *limits)
{
    json_t *wanted = json_object();

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (limits->of[limit].by != BY_NOTHING)
            json_object_set_new(wanted, limit_key(limit),
                                limit_setting_describe(&limits->of[limit]));
    return wanted;
}
