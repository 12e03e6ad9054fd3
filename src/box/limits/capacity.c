#include "box/limits/capacity.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"

#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum { US_PER_S = 1000 * 1000 };

/* Under v1, memory without a limit shows as nearly 2^63, and processor time as -1. */
#define NO_LIMIT_FROM (1ULL << 62)

static uint64_t or_unlimited(uint64_t limit)
{
    return limit && limit < NO_LIMIT_FROM ? limit : UINT64_MAX;
}

/* cpu.max holds a quota, or "max", and a period. */
static uint64_t cpu_us_per_s(const char *dir, bool v2)
{
    AUTO_STRV struct strv fields = {0};

    cgroupfs_read_list(dir, v2 ? "cpu.max" : "cpu.cfs_quota_us", &fields);
    if (!v2)
        cgroupfs_read_list(dir, "cpu.cfs_period_us", &fields);
    if (fields.count != 2)
        return 0;

    uint64_t quota = strtoull(fields.items[0], NULL, 10);
    uint64_t period = strtoull(fields.items[1], NULL, 10);
    return period && quota < NO_LIMIT_FROM ? quota * US_PER_S / period : 0;
}

static uint64_t limit_of(const char *dir, bool v2, enum controller controller)
{
    const char *memory = v2 ? "memory.max" : "memory.limit_in_bytes";

    return or_unlimited(
        controller == CONTROLLER_CPU
            ? cpu_us_per_s(dir, v2)
            : cgroupfs_number(dir, controller == CONTROLLER_PIDS ? "pids.max" : memory, NULL));
}

/*
 * A container without a cgroup namespace has its own cgroup mounted as the top, so the folders that
 * its path names are missing, and the walk still ends at the right one.
 */
uint64_t capacity_of_cgroups(const struct own_cgroups *own, enum controller controller, char **dir)
{
    AUTO_FREE char *at = xstrdup(own->dirs[controller] ?: "");
    uint64_t least = UINT64_MAX;

    for (const char *below; (below = path_within(at, CGROUP_ROOT)) && (*below || own->is_v2);
         *strrchr(at, '/') = '\0') {
        uint64_t limit = limit_of(at, own->is_v2, controller);

        if (limit < least && dir) {
            free(*dir);
            *dir = xstrdup(at);
        }
        least = MIN(least, limit);
    }
    return least;
}

uint64_t capacity_of_host_memory(void)
{
    struct sysinfo host;

    return sysinfo(&host) < 0 ? UINT64_MAX : (uint64_t)host.totalram * host.mem_unit;
}

/* The processes of a box count towards the rlimit of the user who made it, unless that is root. */
static uint64_t host_processes(void)
{
    uint64_t threads = or_unlimited(cgroupfs_number("/proc/sys/kernel", "threads-max", NULL));
    uint64_t ids = or_unlimited(cgroupfs_number("/proc/sys/kernel", "pid_max", NULL));
    struct rlimit user = {RLIM_INFINITY, RLIM_INFINITY};

    if (geteuid() != 0)
        getrlimit(RLIMIT_NPROC, &user);
    return MIN(MIN(threads, ids), user.rlim_cur);
}

static double host_cores(void)
{
    cpu_set_t allowed;

    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : get_nprocs();
}

struct capacity capacity_measure(void)
{
    AUTO_OWN_CGROUPS struct own_cgroups own = cgroupfs_own();
    uint64_t allowed = capacity_of_cgroups(&own, CONTROLLER_MEMORY, NULL);
    uint64_t tasks = capacity_of_cgroups(&own, CONTROLLER_PIDS, NULL);
    double share = (double)capacity_of_cgroups(&own, CONTROLLER_CPU, NULL) / US_PER_S;
    struct capacity host = {capacity_of_host_memory(), host_processes(), host_cores()};

    return (struct capacity){MIN(allowed, host.memory_bytes), MIN(tasks, host.processes),
                             MIN(share, host.cores)};
}

/* An eighth, within bounds, but never more than a quarter. */
static uint64_t reserve_of(uint64_t all, uint64_t least, uint64_t most)
{
    return MIN(MIN(MAX(all / 8, least), most), all / 4);
}

struct capacity capacity_for_boxes(struct capacity all)
{
    all.memory_bytes -= reserve_of(all.memory_bytes, 256ULL << 20, 4ULL << 30);
    all.processes -= reserve_of(all.processes, 64, 4096);
    return all;
}
