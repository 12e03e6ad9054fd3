#include "box/limits/usage.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "lib/os/process_tree.h"

#include <ctype.h>
#include <linux/magic.h>
#include <sys/vfs.h>

enum { STATUS_MAX = 1 << 16, KIB = 1024, BLOCK = 512, DEPTH_MAX = 512 };

/* What a tree too deep to walk counts as, so that depth cannot hide anything. */
#define UNMEASURABLE (1ULL << 56)

static uint64_t field(const char *text, const char *label)
{
    const char *at = strstr(text, label);

    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

static char *read_about(int proc, const char *task, const char *file)
{
    AUTO_FREE char *path = xformat("%s/%s", task, file);
    char *text;

    return read_file(proc, path, STATUS_MAX, &text, NULL) < 0 ? xstrdup("") : text;
}

static void list_processes(const struct gauges *gauges, struct strv *pids)
{
    AUTO_STRV struct strv names = {0};

    if (gauges->init)
        process_descendants(gauges->init, pids);
    else
        list_dir(gauges->proc, "", &names);
    STRV_FOREACH (name, &names)
        if (isdigit((unsigned char)*name))
            strv_add(pids, name);
}

/* A process whose first thread has exited shows no memory, so another thread is read instead. */
static char *live_task(int proc, const char *pid)
{
    AUTO_FREE char *tasks = xformat("%s/task", pid);
    AUTO_STRV struct strv tids = {0};

    list_dir(proc, tasks, &tids);
    STRV_FOREACH (tid, &tids)
        if (!text_is(tid, pid))
            return xformat("%s/%s", tasks, tid);
    return xstrdup(pid);
}

static void add_file(struct holdings *held, const struct stat *status)
{
    /* Even an empty file takes an inode. */
    uint64_t bytes = (uint64_t)(status->st_blocks ?: 1) * BLOCK /
                     (S_ISDIR(status->st_mode) ? 1 : status->st_nlink ?: 1);

    held->all.bytes += bytes;
    held->all.inodes++;
    if (timespec_ns(status->st_ctim) < held->since_ns)
        return;
    held->recent.bytes += bytes;
    held->recent.inodes++;
}

static bool is_counted(const struct gauges *gauges, const struct statfs *system, bool in_memory)
{
    if (in_memory || gauges->init)
        return (system->f_type == TMPFS_MAGIC) == in_memory;
    return system->f_type == OVERLAYFS_SUPER_MAGIC;
}

/* Files that have no name any more, in memory or else on disk, each counted once. */
static void add_nameless(struct holdings *held, const struct gauges *gauges,
                         const struct strv *pids, bool in_memory)
{
    AUTO_STRV struct strv seen = {0};
    struct stat scratch = {0}, file;

    if (!gauges->init)
        fstat(gauges->scratch, &scratch);
    STRV_FOREACH (pid, pids) {
        AUTO_FREE char *path = xformat("%s/fd", pid);
        AUTO_FD int dir = open_beneath(gauges->proc, path, O_PATH, 0);
        AUTO_STRV struct strv fds = {0};

        list_dir(dir, "", &fds);
        STRV_FOREACH (number, &fds) {
            if (fstatat(dir, number, &file, 0) < 0 || !S_ISREG(file.st_mode) || file.st_nlink ||
                !file.st_blocks || file.st_dev == scratch.st_dev)
                continue;

            AUTO_FREE char *id = xformat("%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
            AUTO_FD int fd = openat(dir, number, O_PATH | O_CLOEXEC);
            struct statfs system;
            if (fstatfs(fd, &system) < 0 || strv_has(&seen, id) ||
                (file.st_dev != held->device && !is_counted(gauges, &system, in_memory)))
                continue;
            strv_add(&seen, id);
            add_file(held, &file);
        }
    }
}

static uint64_t scratch_bytes(const struct gauges *gauges)
{
    struct statfs system;

    if (gauges->init || fstatfs(gauges->scratch, &system) < 0)
        return 0;
    return (system.f_blocks - system.f_bfree) * (uint64_t)system.f_bsize;
}

static void add_up(int proc, const struct strv *pids, bool apportion, struct usage *usage,
                   uint64_t *shared)
{
    usage->memory = usage->tasks = *shared = 0;
    STRV_FOREACH (pid, pids) {
        AUTO_FREE char *task = xstrdup(pid), *status = read_about(proc, task, "status");

        usage->tasks += field(status, "\nThreads:");
        if (!strstr(status, "\nRssAnon:")) {
            free(task);
            free(status);
            task = live_task(proc, pid);
            status = read_about(proc, task, "status");
        }

        AUTO_FREE char *shares = apportion ? read_about(proc, task, "smaps_rollup") : xstrdup("");
        bool exact = strstr(shares, "\nPss_Anon:");
        usage->memory += KIB * (exact ? field(shares, "\nPss_Anon:") + field(shares, "\nSwapPss:")
                                      : field(status, "\nRssAnon:") + field(status, "\nVmSwap:"));
        *shared += KIB * (exact ? field(shares, "\nPss_Shmem:") : field(status, "\nRssShmem:"));
    }
}

void usage_of_processes(const struct gauges *gauges, uint64_t memory_limit, struct usage *usage)
{
    AUTO_STRV struct strv pids = {0};
    struct holdings nameless = {0};
    uint64_t mapped;

    list_processes(gauges, &pids);
    add_nameless(&nameless, gauges, &pids, true);

    uint64_t in_files = scratch_bytes(gauges) + nameless.all.bytes;
    for (int apportion = 0; apportion <= 1; apportion++) {
        add_up(gauges->proc, &pids, apportion, usage, &mapped);
        /* Shared memory is mostly those same files, mapped: the larger figure stands for both. */
        usage->memory += mapped > in_files ? mapped : in_files;
        if (usage->memory <= memory_limit)
            break;
    }
}

struct folder_count {
    struct holdings *held;
    bool has_rights; /* without a user namespace there are none over a folder that the box locked */
};

static int count_entry(void *context, const struct walk_entry *entry)
{
    struct folder_count *count = context;

    add_file(count->held, &entry->status);
    return count->held->all.bytes < UNMEASURABLE ? 0 : -1;
}

static int count_unreadable(void *context, const struct walk_entry *entry)
{
    struct folder_count *count = context;

    if (!(entry->depth == DEPTH_MAX && S_ISDIR(entry->status.st_mode)) &&
        (errno != EACCES || count->has_rights))
        return 0;
    count->held->all = count->held->recent = (struct space){UNMEASURABLE, UNMEASURABLE};
    return -1;
}

static void add_folders(struct holdings *held, const struct gauges *gauges)
{
    struct folder_count count = {held, !gauges->init};

    STRV_FOREACH (path, &gauges->folders)
        walk_at(&(struct walk){count_entry, &count, DEPTH_MAX, .error = count_unreadable}, AT_FDCWD,
                path, "");
}

uint64_t usage_of_folders(const struct gauges *gauges)
{
    struct holdings held = {0};

    add_folders(&held, gauges);
    return held.all.bytes;
}

uint64_t usage_of_disk(const struct gauges *gauges)
{
    AUTO_STRV struct strv pids = {0};
    uint64_t in_folders = usage_of_folders(gauges);
    struct holdings nameless = {0};

    list_processes(gauges, &pids);
    add_nameless(&nameless, gauges, &pids, false);
    return (in_folders > gauges->folder_base ? in_folders - gauges->folder_base : 0) +
           scratch_bytes(gauges) + nameless.all.bytes;
}

struct holdings usage_of_state_disk(const struct gauges *gauges, int disk, int64_t since_ns)
{
    AUTO_STRV struct strv pids = {0};
    struct stat status;
    struct holdings held = {.since_ns = since_ns,
                            .device = fstat(disk, &status) < 0 ? 0 : status.st_dev};

    list_processes(gauges, &pids);
    add_folders(&held, gauges);
    add_nameless(&held, gauges, &pids, false);
    return held;
}
