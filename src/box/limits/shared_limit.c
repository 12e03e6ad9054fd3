/*
 * A rank is published as a read lock on one byte of the cgroup's memory.stat, far past its end.
 * That needs no right to write, reaches exactly the watchdogs that share the cgroup, and ends with
 * the process.
 */
#include "box/limits/shared_limit.h"

#include "box/limits/capacity.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <sys/param.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum { STAT_MAX = 8192, MIB_BITS = 20, PID_BITS = 22 };

/* In bytes a second. A core touches new pages more slowly, but fallocate is about this fast. */
#define RATE_OF_A_CORE 4e9
#define RATE_MAX 32e9

static bool can_swap(const char *dir)
{
    struct sysinfo host;

    return sysinfo(&host) == 0 && host.totalswap && !cgroupfs_lists(dir, "memory.swap.max", "0");
}

void shared_limit_open(struct shared_limit *shared)
{
    AUTO_OWN_CGROUPS struct own_cgroups own = cgroupfs_own();
    AUTO_FREE char *dir = NULL;
    uint64_t bytes = capacity_of_cgroups(&own, CONTROLLER_MEMORY, &dir);
    AUTO_FREE char *path = dir ? path_join(dir, "memory.stat") : NULL;
    uint64_t for_boxes = capacity_for_boxes((struct capacity){bytes}).memory_bytes;

    *shared = (struct shared_limit){path ? open(path, O_RDONLY | O_CLOEXEC) : -1, own.is_v2,
                                    .bytes = bytes, .margin = (bytes - for_boxes) / 2};
    shared->kills_all = shared->stat >= 0 && own.is_v2 && !can_swap(dir) &&
                        (cgroupfs_number(dir, "memory.oom.group", NULL) ||
                         cgroupfs_number(*own.dirs, "memory.oom.group", NULL));
}

static uint64_t counter(const char *text, const char *label)
{
    const char *at = strstr(text, label);

    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

/* Not memory.current, which the page cache keeps at the limit. */
void shared_limit_measure(struct shared_limit *shared)
{
    char text[STAT_MAX] = "\n";

    if (shared->stat < 0 || pread(shared->stat, text + 1, sizeof text - 2, 0) <= 0)
        return;
    if (!shared->is_v2) {
        shared->used = counter(text, "\ntotal_rss ") + counter(text, "\ntotal_shmem ");
        return;
    }

    uint64_t kernel = counter(text, "\nkernel "), caches = counter(text, "\nslab_reclaimable ");
    shared->used = counter(text, "\nanon ") + counter(text, "\nshmem ") + counter(text, "\nsock ") +
                   kernel - MIN(kernel, caches);
}

bool shared_limit_is_within(const struct shared_limit *shared, unsigned margins)
{
    return shared->stat >= 0 && shared->used + margins * shared->margin > shared->bytes;
}

int64_t shared_limit_safe_ns(const struct shared_limit *shared, double cores)
{
    double room = (double)shared->bytes - (double)(shared->used + 2 * shared->margin);

    return (int64_t)(MIN(MAX(room, 0) / MIN(cores * RATE_OF_A_CORE, RATE_MAX), 1) * NS_PER_S);
}

/* The process id breaks a tie. */
static off_t offset_of(uint64_t rank)
{
    return (off_t)(rank >> MIB_BITS << PID_BITS | (uint64_t)getpid());
}

static void set_lock(int fd, short type, uint64_t rank)
{
    if (rank != RANK_NONE)
        fcntl(fd, F_OFD_SETLK, &(struct flock){type, SEEK_SET, offset_of(rank), 1});
}

void shared_limit_publish(struct shared_limit *shared, uint64_t rank)
{
    rank = rank == RANK_NONE ? RANK_NONE : roundup(MIN(rank, RANK_FIRST), 1ULL << MIB_BITS);
    if (!shared->kills_all || rank == shared->rank)
        return;
    set_lock(shared->stat, F_RDLCK, rank);
    set_lock(shared->stat, F_UNLCK, shared->rank);
    shared->rank = rank;
}

bool shared_limit_is_first(const struct shared_limit *shared)
{
    struct flock above = {F_WRLCK, SEEK_SET, offset_of(shared->rank), 0};

    return shared->rank != RANK_NONE && fcntl(shared->stat, F_OFD_GETLK, &above) == 0 &&
           above.l_type == F_UNLCK;
}
