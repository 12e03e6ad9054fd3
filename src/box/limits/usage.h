/* What a box uses, measured from outside, for the limits that no cgroup enforces. */
#pragma once

#include "lib/base/strv.h"
#include "state/space.h"

#include <stdint.h>
#include <sys/types.h>

struct usage_sources {
    int proc;            /* the box's /proc */
    int scratch;         /* its tmpfs */
    struct strv folders; /* what it fills on the host's disk */
    pid_t init;          /* if the box has no /proc and no tmpfs of its own, its ancestor; else 0 */
    uint64_t folder_base;       /* what those held before it started */
    dev_t device;               /* that holds them */
    bool is_nested;             /* it can mount file systems of its own */
    const char *scratch_folder; /* one more, which counts whole; or NULL */
    const int *system_v;        /* from shared_pages_open_system_v, or NULL */
};

struct usage {
    uint64_t memory, tasks, disk;
};

/* Memory and tasks. Pages that processes share are apportioned only when `memory_limit` is near. */
void usage_of_processes(const struct usage_sources *sources, uint64_t memory_limit,
                        struct usage *usage);

struct largest_process {
    pid_t pid; /* as the box sees it */
    char name[16];
};

/* The one that holds the most memory, other than the init. Returns its folder in /proc, or -1. */
int usage_find_largest(const struct usage_sources *sources, struct largest_process *found);

/* All but the init. */
void usage_kill_all(const struct usage_sources *sources);

uint64_t usage_of_folder(const char *path); /* in bytes of the disk */

/* Before the box starts, if usage_of_disk is to be called. `disk` is anything on that disk. */
void usage_begin(struct usage_sources *sources, int disk);

/* In milliseconds: the time of its processes, and of those that they have waited for. */
uint64_t usage_of_processor(const struct usage_sources *sources);

/* Its tmpfs, the folders' growth, and files that are deleted but still open. */
uint64_t usage_of_disk(const struct usage_sources *sources);

struct disk_usage {
    struct space all, recent; /* the second counts the files that changed from `since_ns` on */
    int64_t since_ns;
    dev_t device; /* if not 0, deleted files on it count too, such as those of /tmp */
};

/* The folders, and files that are deleted but still open. `disk` is anything on that disk. */
struct disk_usage usage_of_state_disk(const struct usage_sources *sources, int disk,
                                      int64_t since_ns);
