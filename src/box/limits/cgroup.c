#include "box/limits/cgroup.h"

#include "box/limits/cgroupfs.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>

enum { CPU_PERIOD_US = 100000, TIMEOUT_MS = 2000 };

/* It switches all of them, since a later run of this process may want more than this one. */
static int switch_controllers(const struct cgroup *cgroup, char sign)
{
    AUTO_FREE char *parent = path_parent(cgroup->leaf);
    AUTO_STRV struct strv changes = {0};

    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (cgroupfs_lists(parent, "cgroup.controllers", controller_names[i]))
            strv_take(&changes, xformat("%c%s", sign, controller_names[i]));

    AUTO_FREE char *text = strv_join(&changes, " ");
    return cgroupfs_set(parent, "cgroup.subtree_control", text);
}

static int move_to_leaf(const struct cgroup *cgroup, pid_t helper)
{
    if (mkdir(cgroup->leaf, 0755) < 0 && errno != EEXIST)
        return fail_errno("cannot make the cgroup %s", cgroup->leaf);
    if (cgroupfs_set_number(cgroup->leaf, "cgroup.procs", 0) < 0 ||
        cgroupfs_set_number(cgroup->leaf, "cgroup.procs", (uint64_t)helper) < 0)
        return -1;
    return switch_controllers(cgroup, '+');
}

static int limit_memory(const char *dir, bool v2, uint64_t bytes)
{
    if (cgroupfs_set_number(dir, v2 ? "memory.max" : "memory.limit_in_bytes", bytes) < 0)
        return -1;
    /* Swap must not get around the limit. A kernel that does not account for it has no such file.
     */
    const char *swap = v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes";
    if (cgroupfs_set_number(dir, swap, v2 ? 0 : bytes) == 0)
        return 0;
    return errno != ENOENT ? -1 : v2 ? 0 : cgroupfs_set_number(dir, "memory.swappiness", 0);
}

static int set_limit(const char *dir, bool v2, size_t controller,
                     const struct cgroup_limits *limits)
{
    if (controller == CONTROLLER_MEMORY)
        return limit_memory(dir, v2, limits->memory_bytes);
    if (controller == CONTROLLER_PIDS)
        return cgroupfs_set_number(dir, "pids.max", limits->processes);
    return cgroupfs_set_number(dir, v2 ? "cpu.max" : "cpu.cfs_quota_us",
                               (uint64_t)(limits->cores * CPU_PERIOD_US));
}

int cgroup_create(struct cgroup *cgroup, const struct cgroup_limits *limits, pid_t helper)
{
    bool v2 = cgroup->version == 2;

    if (cgroup->borrowed)
        return 0;
    if (cgroup->leaf && move_to_leaf(cgroup, helper) < 0)
        return -1;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        const char *dir = cgroup->dirs[i];

        if (!dir)
            continue;
        if (mkdir(dir, 0755) < 0 && errno != EEXIST) /* controllers may share a folder */
            return fail_errno("cannot make the cgroup %s", dir);
        if (set_limit(dir, v2, i, limits) < 0)
            return -1;

        AUTO_FREE char *path = path_join(dir, v2 ? "" : "tasks");
        if ((cgroup->join_fds[i] = open(path, (v2 ? O_RDONLY : O_WRONLY) | O_CLOEXEC)) < 0)
            return fail_errno("cannot open %s", path);
    }
    return 0;
}

pid_t cgroup_fork(const struct cgroup *cgroup, uint64_t flags, int *pidfd)
{
    flags |= pidfd ? CLONE_PIDFD : 0;
    if (cgroup->version != 2)
        return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, pidfd, NULL, NULL);

    struct clone_args arguments = {
        .flags = flags | CLONE_INTO_CGROUP,
        .pidfd = (uintptr_t)pidfd,
        .exit_signal = SIGCHLD,
        .cgroup = (unsigned)cgroup->join_fds[CONTROLLER_MEMORY],
    };
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

int cgroup_enter(const struct cgroup *cgroup)
{
    /* A thread that moves itself is the one case in which the kernel takes no global lock. */
    for (size_t i = 0; cgroup->version == 1 && i < CONTROLLER_COUNT; i++)
        if (cgroup->dirs[i] && write_all(cgroup->join_fds[i], "0", 1) < 0)
            return fail_errno("cannot enter the cgroup %s", cgroup->dirs[i]);
    return 0;
}

struct cgroup_counters cgroup_counters(const struct cgroup *cgroup)
{
    const char *memory = cgroup->dirs[CONTROLLER_MEMORY];
    bool v2 = cgroup->version == 2;

    if (cgroup->borrowed)
        return (struct cgroup_counters){0};
    return (struct cgroup_counters){
        cgroupfs_number(memory, v2 ? "memory.events" : "memory.oom_control", "oom_kill"),
        cgroupfs_number(cgroup->dirs[CONTROLLER_PIDS], "pids.events", "max"),
        cgroupfs_number(memory, v2 ? "memory.peak" : "memory.max_usage_in_bytes", NULL),
    };
}

/* A process that has just died can keep its cgroup busy for a moment. */
static void remove_folder(const char *dir)
{
    for (int waited = 0; rmdir(dir) < 0 && errno == EBUSY && waited < TIMEOUT_MS; waited++)
        usleep(1000);
}

void cgroup_remove(const struct cgroup *cgroup)
{
    if (cgroup->borrowed)
        return;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (cgroup->dirs[i])
            remove_folder(cgroup->dirs[i]);
    if (!cgroup->leaf || cgroup->scope)
        return;

    AUTO_FREE char *parent = path_parent(cgroup->leaf);
    AUTO_STRV struct strv members = {0};
    switch_controllers(cgroup, '-');
    cgroupfs_read_list(cgroup->leaf, "cgroup.procs", &members);
    STRV_FOREACH (pid, &members)
        cgroupfs_set(parent, "cgroup.procs", pid);
    remove_folder(cgroup->leaf);
}

void cgroup_free(struct cgroup *cgroup)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroup->dirs[i])
            fd_close(&cgroup->join_fds[i]);
        free(take(&cgroup->dirs[i]));
    }
    free(take(&cgroup->leaf));
}
