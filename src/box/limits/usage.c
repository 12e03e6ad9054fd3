#include "box/limits/usage.h"

#include "box/limits/nested_tmpfs.h"
#include "box/limits/shared_pages.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "lib/os/process_tree.h"

#include <ctype.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/vfs.h>

enum { STATUS_MAX = 1 << 16, KIB = 1024, BLOCK = 512, DEPTH_MAX = 512 };
enum { TASK_KIB = 24 }; /* what the kernel keeps for a thread, most of it a stack */

/* What a tree too deep to walk counts as, so that depth cannot hide anything. */
#define UNMEASURABLE (1ULL << 56)

static uint64_t field(const char *text, const char *label)
{
    const char *at = strstr(text, label);

    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

static char *read_proc_file(int proc, const char *task, const char *file)
{
    AUTO_FREE char *path = xformat("%s/%s", task, file);
    char *text;

    return read_file(proc, path, STATUS_MAX, &text, NULL) < 0 ? xstrdup("") : text;
}

static void list_processes(const struct usage_sources *sources, struct strv *pids)
{
    AUTO_STRV struct strv names = {0};

    if (sources->init)
        process_descendants(sources->init, pids);
    else
        list_dir(sources->proc, "", &names);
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

static void add_file(struct disk_usage *used, const struct stat *status)
{
    /* Even an empty file takes an inode. */
    uint64_t bytes = (uint64_t)(status->st_blocks ?: 1) * BLOCK /
                     (S_ISDIR(status->st_mode) ? 1 : status->st_nlink ?: 1);

    used->all.bytes += bytes;
    used->all.inodes++;
    if (timespec_ns(status->st_ctim) < used->since_ns)
        return;
    used->recent.bytes += bytes;
    used->recent.inodes++;
}

static bool is_counted(const struct usage_sources *sources, const struct statfs *system,
                       bool in_memory)
{
    if (in_memory || sources->init)
        return (system->f_type == TMPFS_MAGIC) == in_memory;
    return system->f_type == OVERLAYFS_SUPER_MAGIC;
}

/* Files that have no name any more, in memory or else on disk. `seen` gets each as DEVICE:INODE. */
static void add_deleted(struct disk_usage *used, const struct usage_sources *sources,
                        const struct strv *pids, bool in_memory, struct strv *seen)
{
    struct stat scratch = {0}, file;

    if (!sources->init)
        fstat(sources->scratch, &scratch);
    STRV_FOREACH (pid, pids) {
        AUTO_FREE char *path = xformat("%s/fd", pid);
        AUTO_FD int dir = open_beneath(sources->proc, path, O_PATH, 0);
        AUTO_STRV struct strv fds = {0};

        list_dir(dir, "", &fds);
        STRV_FOREACH (number, &fds) {
            if (fstatat(dir, number, &file, 0) < 0 || !S_ISREG(file.st_mode) || file.st_nlink ||
                !file.st_blocks || file.st_dev == scratch.st_dev)
                continue;

            AUTO_FREE char *id = xformat("%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
            AUTO_FD int fd = openat(dir, number, O_PATH | O_CLOEXEC);
            struct statfs system;
            if (fstatfs(fd, &system) < 0 || strv_has(seen, id) ||
                (file.st_dev != used->device && !is_counted(sources, &system, in_memory)))
                continue;
            strv_add(seen, id);
            add_file(used, &file);
        }
    }
}

static uint64_t scratch_bytes(const struct usage_sources *sources)
{
    struct statfs system;

    if (sources->init || fstatfs(sources->scratch, &system) < 0)
        return 0;
    return (system.f_blocks - system.f_bfree) * (uint64_t)system.f_bsize;
}

static void add_up(int proc, const struct strv *pids, bool apportion, struct usage *usage,
                   uint64_t *shared)
{
    usage->memory = usage->tasks = *shared = 0;
    STRV_FOREACH (pid, pids) {
        AUTO_FREE char *task = xstrdup(pid), *status = read_proc_file(proc, task, "status");
        uint64_t threads = field(status, "\nThreads:");

        usage->tasks += threads;
        if (!strstr(status, "\nRssAnon:")) {
            free(task);
            free(status);
            task = live_task(proc, pid);
            status = read_proc_file(proc, task, "status");
        }

        AUTO_FREE char *shares =
            apportion ? read_proc_file(proc, task, "smaps_rollup") : xstrdup("");
        bool exact = strstr(shares, "\nPss_Anon:");
        usage->memory += KIB * (exact ? field(shares, "\nPss_Anon:") + field(shares, "\nSwapPss:")
                                      : field(status, "\nRssAnon:") + field(status, "\nVmSwap:"));
        usage->memory += KIB * (field(status, "\nVmPTE:") + threads * TASK_KIB);
        *shared += KIB * (exact ? field(shares, "\nPss_Shmem:") : field(status, "\nRssShmem:"));
    }
}

/*
 * Mapped shared memory is mostly that of the files, so their sum is only an upper bound. Each step
 * costs more than the last, and is taken only if the box may be over the limit.
 */
void usage_of_processes(const struct usage_sources *sources, uint64_t memory_limit,
                        struct usage *usage)
{
    AUTO_STRV struct strv pids = {0}, open_files = {0};
    struct disk_usage deleted = {0};
    uint64_t mapped;

    list_processes(sources, &pids);
    add_deleted(&deleted, sources, &pids, true, &open_files);

    uint64_t in_files = scratch_bytes(sources) + deleted.all.bytes +
                        (sources->system_v ? shared_pages_of_system_v(sources->system_v) : 0) +
                        (sources->is_nested ? nested_tmpfs_bytes(sources->proc, &pids) : 0);
    add_up(sources->proc, &pids, false, usage, &mapped);
    if (usage->memory + MAX(mapped, in_files) > memory_limit)
        add_up(sources->proc, &pids, true, usage, &mapped);
    if (usage->memory + MAX(mapped, in_files) <= memory_limit &&
        usage->memory + mapped + in_files > memory_limit)
        in_files += shared_pages_only_mapped(sources->proc, &pids, &open_files);
    usage->memory += MAX(mapped, in_files);
}

void usage_kill_all(const struct usage_sources *sources)
{
    AUTO_STRV struct strv pids = {0};

    list_processes(sources, &pids);
    STRV_FOREACH (pid, &pids) {
        AUTO_FD int folder = open_beneath(sources->proc, pid, O_RDONLY | O_DIRECTORY, 0);

        if (!text_is(pid, "1"))
            pidfd_send_signal(folder, SIGKILL, NULL, 0);
    }
}

int usage_find_largest(const struct usage_sources *sources, struct largest_process *found)
{
    AUTO_STRV struct strv pids = {0};
    AUTO_FD int largest = -1;
    uint64_t most = 0, shared;

    list_processes(sources, &pids);
    STRV_FOREACH (pid, &pids) {
        AUTO_FD int folder = open_beneath(sources->proc, pid, O_RDONLY | O_DIRECTORY, 0);
        struct usage usage;

        add_up(sources->proc, &(struct strv){(char *[]){pid, NULL}, 1}, false, &usage, &shared);
        if (usage.memory + shared <= most || text_is(pid, "1"))
            continue;
        most = usage.memory + shared;
        found->pid = (pid_t)strtol(pid, NULL, 10);
        fd_close(&largest);
        largest = take_fd(&folder);
    }

    AUTO_FREE char *name = read_proc_file(largest, ".", "comm");
    snprintf(found->name, sizeof found->name, "%.*s", (int)strcspn(name, "\n"), name);
    return take_fd(&largest);
}

uint64_t usage_of_processor(const struct usage_sources *sources)
{
    enum { FIRST_TIME = 12, TIMES = 4 }; /* among the fields after the name */
    AUTO_STRV struct strv pids = {0};
    uint64_t ticks = 0;

    list_processes(sources, &pids);
    STRV_FOREACH (pid, &pids) {
        AUTO_FREE char *text = read_proc_file(sources->proc, pid, "stat");
        const char *at = strrchr(text, ')');

        for (int i = 1; at && i < FIRST_TIME + TIMES; i++)
            if ((at = strchr(at + 1, ' ')) && i >= FIRST_TIME)
                ticks += strtoull(at, NULL, 10);
    }
    return ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

struct folder_count {
    struct disk_usage *used;
    bool has_rights; /* without a user namespace there are none over a folder that the box locked */
};

static int count_entry(void *context, const struct walk_entry *entry)
{
    struct folder_count *count = context;

    add_file(count->used, &entry->status);
    return count->used->all.bytes < UNMEASURABLE ? 0 : -1;
}

static int count_unreadable(void *context, const struct walk_entry *entry)
{
    struct folder_count *count = context;

    if (!(entry->depth == DEPTH_MAX && S_ISDIR(entry->status.st_mode)) &&
        (errno != EACCES || count->has_rights))
        return 0;
    count->used->all = count->used->recent = (struct space){UNMEASURABLE, UNMEASURABLE};
    return -1;
}

static void add_folders(struct disk_usage *used, const struct usage_sources *sources)
{
    struct folder_count count = {used, !sources->init};
    const struct walk walk = {count_entry, &count, DEPTH_MAX, .error = count_unreadable};

    STRV_FOREACH (path, &sources->folders)
        walk_at(&walk, AT_FDCWD, path, "");
    if (sources->scratch_folder)
        walk_at(&walk, AT_FDCWD, sources->scratch_folder, "");
}

static uint64_t usage_of_folders(const struct usage_sources *sources)
{
    struct disk_usage used = {0};

    add_folders(&used, sources);
    return used.all.bytes;
}

uint64_t usage_of_folder(const char *path)
{
    return usage_of_folders(&(struct usage_sources){.scratch_folder = path});
}

void usage_begin(struct usage_sources *sources, int disk)
{
    struct stat status;

    sources->folder_base = usage_of_folders(
        &(struct usage_sources){.folders = sources->folders, .init = sources->init});
    sources->device = fstat(disk, &status) < 0 ? 0 : status.st_dev;
}

uint64_t usage_of_disk(const struct usage_sources *sources)
{
    AUTO_STRV struct strv pids = {0}, seen = {0};
    uint64_t in_folders = usage_of_folders(sources);
    struct disk_usage deleted = {.device = sources->device};

    list_processes(sources, &pids);
    add_deleted(&deleted, sources, &pids, false, &seen);
    return (in_folders > sources->folder_base ? in_folders - sources->folder_base : 0) +
           scratch_bytes(sources) + deleted.all.bytes;
}

struct disk_usage usage_of_state_disk(const struct usage_sources *sources, int disk,
                                      int64_t since_ns)
{
    AUTO_STRV struct strv pids = {0}, seen = {0};
    struct stat status;
    struct disk_usage used = {.since_ns = since_ns,
                              .device = fstat(disk, &status) < 0 ? 0 : status.st_dev};

    list_processes(sources, &pids);
    add_folders(&used, sources);
    add_deleted(&used, sources, &pids, false, &seen);
    return used;
}
