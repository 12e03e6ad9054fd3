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

#include "box/limits/capacity.h"
#include "box/limits/server_cgroup.h"
#include "box/limits/systemd.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <fnmatch.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>

#define LEAF "motte-supervisor"

enum { MOVE_TIMEOUT_MS = 5000, REMOVE_TIMEOUT_MS = 2000 };
enum { CPU_PERIOD_US = 100000 };

static void plan_v1(struct cgroup *cgroup, const struct own_cgroups *own, const char *name,
                    size_t wanted)
{
    for (size_t i = 0; i < wanted; i++)
        if (own->dirs[i] && access(own->dirs[i], W_OK) == 0) {
            cgroup->dirs[i] = path_join(own->dirs[i], name);
            cgroup->version = 1;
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

/* Returns the scope's folder, or NULL. systemd answers before it has moved the process. */
static char *move_to_scope(const struct own_cgroups *own, const char *name, bool stands_alone)
{
    AUTO_FREE char *scope = xformat("%s.scope", name);
    struct scope_limits in_force = {capacity_of_cgroups(own, CONTROLLER_MEMORY, NULL),
                                    capacity_of_cgroups(own, CONTROLLER_PIDS, NULL),
                                    capacity_of_cgroups(own, CONTROLLER_CPU, NULL)};

    if (systemd_request_scope(scope, *own->dirs, in_force, stands_alone) < 0)
        return NULL;
    for (int64_t end = clock_ns() + (int64_t)MOVE_TIMEOUT_MS * NS_PER_MS; clock_ns() < end;) {
        AUTO_OWN_CGROUPS struct own_cgroups now = cgroupfs_own();

        if (*now.dirs && text_is(path_name(*now.dirs), scope))
            return take(now.dirs);
        usleep(1000);
    }
    return NULL;
}

static void plan_v2(struct cgroup *cgroup, const struct own_cgroups *own, const char *name,
                    size_t wanted, bool has_daemon)
{
    AUTO_FREE char *dir = xstrdup(*own->dirs), *servers = server_cgroup_for_boxes(dir);

    if (servers && plan_beneath(cgroup, servers, "cgroup.subtree_control", name, wanted))
        return;
    /* The controllers are on already in the scope of this process's last run, and in the root. */
    if (fnmatch("*/motte-*.scope/" LEAF, dir, 0) == 0)
        *strrchr(dir, '/') = '\0';
    if (plan_beneath(cgroup, dir, "cgroup.subtree_control", name, wanted))
        return;

    cgroup->scope = !has_to_itself(dir);

    AUTO_FREE char *parent = cgroup->scope ? move_to_scope(own, name, has_daemon) : take(&dir);
    if (parent && plan_beneath(cgroup, parent, "cgroup.controllers", name, wanted))
        cgroup->leaf = path_join(parent, LEAF);
}

void cgroup_plan(struct cgroup *cgroup, const struct own_cgroups *own, const char *run_id,
                 bool wants_cpu, bool has_daemon)
{
    AUTO_FREE char *name = xformat("motte-%s", run_id);
    size_t wanted = wants_cpu ? CONTROLLER_COUNT : CONTROLLER_CPU;

    *cgroup = (struct cgroup){.join_fds = {-1, -1, -1}};
    if (!own->is_v2)
        plan_v1(cgroup, own, name, wanted);
    else if (*own->dirs)
        plan_v2(cgroup, own, name, wanted, has_daemon);
}

/* Creating, entering and removing them */

/* It switches all controllers on, since a later run of this process may want more than this one. */
static int move_to_leaf(const struct cgroup *cgroup, pid_t helper)
{
    AUTO_FREE char *parent = path_parent(cgroup->leaf);

    if (cgroupfs_make(cgroup->leaf) < 0 ||
        cgroupfs_set_number(cgroup->leaf, "cgroup.procs", 0) < 0 ||
        cgroupfs_set_number(cgroup->leaf, "cgroup.procs", (uint64_t)helper) < 0)
        return -1;
    return cgroupfs_switch_controllers(parent, '+');
}

static int limit_memory(const char *dir, bool v2, uint64_t bytes)
{
    if (cgroupfs_set_number(dir, v2 ? "memory.max" : "memory.limit_in_bytes", bytes) < 0)
        return -1;
    /* Swap must not evade the limit. A kernel that does not account for it has no such file. */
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
        if (cgroupfs_make(dir) < 0 || set_limit(dir, v2, i, limits) < 0)
            return -1;

        AUTO_FREE char *path = path_join(dir, v2 ? "" : "tasks");
        if ((cgroup->join_fds[i] = open(path, (v2 ? O_RDONLY : O_WRONLY) | O_CLOEXEC)) < 0)
            return fail_errno("cannot open %s", path);
    }
    return 0;
}

bool cgroup_restore(const struct cgroup *cgroup, const struct cgroup_limits *limits)
{
    if (cgroup->version != 2 || cgroup->borrowed ||
        cgroupfs_number(cgroup->dirs[CONTROLLER_MEMORY], "memory.max", NULL))
        return false;
    /* Memory comes last, since it is the sign that this is still to be done. */
    for (size_t i = CONTROLLER_COUNT; i--;)
        if (cgroup->dirs[i] && set_limit(cgroup->dirs[i], true, i, limits) < 0)
            break;
    return true;
}

/* cgroup.procs, in a child that could not start in its v2 cgroup. */
static int late_entry = -1;

static pid_t plain_fork(uint64_t flags, int *pidfd)
{
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, pidfd, NULL, NULL);
}

pid_t cgroup_fork(const struct cgroup *cgroup, uint64_t flags, int *pidfd)
{
    flags |= pidfd ? CLONE_PIDFD : 0;
    if (cgroup->version != 2)
        return plain_fork(flags, pidfd);

    int folder = cgroup->join_fds[CONTROLLER_MEMORY];
    struct clone_args arguments = {
        .flags = flags | CLONE_INTO_CGROUP,
        .pidfd = (uintptr_t)pidfd,
        .exit_signal = SIGCHLD,
        .cgroup = (unsigned)folder,
    };
    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (pid >= 0 || (errno != ENOSYS && errno != EPERM))
        return pid;

    /* Seccomp profiles refuse clone3. The kernel checks the rights of whoever opened the file. */
    AUTO_FD int members = openat(folder, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    if (members >= 0 && (pid = plain_fork(flags, pidfd)) == 0)
        late_entry = take_fd(&members);
    return pid;
}

int cgroup_enter(const struct cgroup *cgroup)
{
    AUTO_FD int members = take_fd(&late_entry);

    if (members >= 0 && write_all(members, "0", 1) < 0)
        return fail_errno("cannot enter the cgroup %s", cgroup->dirs[CONTROLLER_MEMORY]);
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
    for (int waited = 0; rmdir(dir) < 0 && errno == EBUSY && waited < REMOVE_TIMEOUT_MS; waited++)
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
    cgroupfs_switch_controllers(parent, '-');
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
