#include "box/cgroup.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "box/systemd.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

enum { SETTING_MAX = 1 << 20, CPU_PERIOD_US = 100000, PATIENCE_MS = 2000 };

static const char *const controller_names[] = {"memory", "pids", "cpu"};

static void read_words(const char *dir, const char *file, const char *separators,
                       struct strv *words)
{
    AUTO_FREE char *path = path_join(dir, file), *text = NULL;

    if (read_file(AT_FDCWD, path, SETTING_MAX, &text, NULL) == 0)
        strv_split(words, text, separators);
}

static bool lists(const char *dir, const char *file, const char *word)
{
    AUTO_STRV struct strv words = {0};

    read_words(dir, file, " \n", &words);
    return strv_has(&words, word);
}

static int set_text(const char *dir, const char *file, const char *text)
{
    AUTO_FREE char *path = path_join(dir, file);

    return write_setting(AT_FDCWD, path, text) < 0 ? fail_errno("cannot set %s", path) : 0;
}

static int set_number(const char *dir, const char *file, uint64_t number)
{
    AUTO_FREE char *text = xformat("%ju", (uintmax_t)number);

    return set_text(dir, file, text);
}

/* The folder of this process's cgroup: in the v1 hierarchy of `controller`, or for NULL in v2. */
static char *own_cgroup(const struct strv *memberships, const char *controller)
{
    STRV_FOREACH (line, memberships) {
        const char *names = strchrnul(line, ':'), *path = *names ? strchr(++names, ':') : NULL;
        AUTO_FREE char *hierarchy = xstrndup(names, path ? (size_t)(path - names) : 0);
        AUTO_STRV struct strv list = {0};

        strv_split(&list, hierarchy, ",");
        if (path && !strstr(path, "/..") &&
            (controller ? strv_has(&list, controller) : !list.count)) {
            AUTO_FREE char *whole = xformat(CGROUP_ROOT "/%s%s", hierarchy, path + 1);
            return path_absolute("/", whole);
        }
    }
    return NULL;
}

static char *own_v2_cgroup(void)
{
    AUTO_STRV struct strv memberships = {0};

    read_words("/proc/self", "cgroup", "\n", &memberships);
    return own_cgroup(&memberships, NULL);
}

static void plan_v1(struct cgroup *cgroup, const char *name, size_t wanted)
{
    AUTO_STRV struct strv memberships = {0};

    read_words("/proc/self", "cgroup", "\n", &memberships);
    for (size_t i = 0; i < wanted; i++) {
        AUTO_FREE char *own = own_cgroup(&memberships, controller_names[i]);

        if (own && access(own, W_OK) == 0) {
            cgroup->dirs[i] = path_join(own, name);
            cgroup->version = 1;
        }
    }
}

/* Works where the controllers are on already, as in the root, or where motte is alone. */
static bool plan_v2(struct cgroup *cgroup, const char *name, size_t wanted)
{
    AUTO_FREE char *own = own_v2_cgroup();
    AUTO_STRV struct strv members = {0};

    if (!own || access(own, W_OK) < 0 || !lists(own, "cgroup.controllers", "memory"))
        return false;

    bool ready = lists(own, "cgroup.subtree_control", "memory");
    if (!ready) {
        read_words(own, "cgroup.procs", "\n", &members);
        if (members.count != 1)
            return false;
        cgroup->aside = xformat("%s/%s-supervisor", own, name);
    }
    for (size_t i = 0; i < wanted; i++)
        if (lists(own, ready ? "cgroup.subtree_control" : "cgroup.controllers",
                  controller_names[i]))
            cgroup->dirs[i] = path_join(own, name);
    cgroup->version = 2;
    return true;
}

/* systemd answers before it has moved the process. */
static bool move_to_scope(const char *name)
{
    AUTO_FREE char *scope = xformat("%s.scope", name);

    if (systemd_request_scope(scope) < 0)
        return false;
    for (int waited = 0; waited < PATIENCE_MS; waited++) {
        AUTO_FREE char *own = own_v2_cgroup();

        if (own && text_is(path_name(own), scope))
            return true;
        usleep(1000);
    }
    return false;
}

void cgroup_plan(struct cgroup *cgroup, const char *run_id, bool wants_cpu)
{
    AUTO_FREE char *name = xformat("motte-%s", run_id);
    size_t wanted = wants_cpu ? CONTROLLER_COUNT : CONTROLLER_CPU;

    *cgroup = (struct cgroup){.doors = {-1, -1, -1}};
    if (access(CGROUP_ROOT "/cgroup.controllers", F_OK) < 0)
        plan_v1(cgroup, name, wanted);
    else if (!plan_v2(cgroup, name, wanted))
        cgroup->scope = move_to_scope(name) && plan_v2(cgroup, name, wanted);
}

static int switch_controllers(const struct cgroup *cgroup, char sign)
{
    AUTO_FREE char *parent = path_parent(cgroup->aside);
    AUTO_STRV struct strv words = {0};

    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (cgroup->dirs[i])
            strv_take(&words, xformat("%c%s", sign, controller_names[i]));

    AUTO_FREE char *text = strv_join(&words, " ");
    return set_text(parent, "cgroup.subtree_control", text);
}

static int step_aside(const struct cgroup *cgroup, pid_t helper)
{
    if (mkdir(cgroup->aside, 0755) < 0)
        return fail_errno("cannot make the cgroup %s", cgroup->aside);
    if (set_number(cgroup->aside, "cgroup.procs", 0) < 0 ||
        set_number(cgroup->aside, "cgroup.procs", (uint64_t)helper) < 0)
        return -1;
    return switch_controllers(cgroup, '+');
}

static int limit_memory(const char *dir, bool v2, uint64_t bytes)
{
    if (set_number(dir, v2 ? "memory.max" : "memory.limit_in_bytes", bytes) < 0)
        return -1;
    /* Swap must not be a way round. A kernel that does not account for it has no such file. */
    if (set_number(dir, v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes", v2 ? 0 : bytes) ==
        0)
        return 0;
    return errno != ENOENT ? -1 : v2 ? 0 : set_number(dir, "memory.swappiness", 0);
}

static int set_limit(const char *dir, bool v2, size_t controller,
                     const struct cgroup_limits *limits)
{
    if (controller == CONTROLLER_MEMORY)
        return limit_memory(dir, v2, limits->memory_bytes);
    if (controller == CONTROLLER_PIDS)
        return set_number(dir, "pids.max", limits->processes);
    return set_number(dir, v2 ? "cpu.max" : "cpu.cfs_quota_us",
                      (uint64_t)(limits->cores * CPU_PERIOD_US));
}

int cgroup_create(struct cgroup *cgroup, const struct cgroup_limits *limits, pid_t helper)
{
    bool v2 = cgroup->version == 2;

    if (cgroup->aside && step_aside(cgroup, helper) < 0)
        return -1;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        const char *dir = cgroup->dirs[i];

        if (!dir)
            continue;
        if (mkdir(dir, 0755) < 0 && errno != EEXIST) /* controllers may share a folder */
            return fail_errno("cannot make the cgroup %s", dir);
        if (set_limit(dir, v2, i, limits) < 0)
            return -1;

        AUTO_FREE char *door = path_join(dir, v2 ? "" : "tasks");
        if ((cgroup->doors[i] = open(door, (v2 ? O_RDONLY : O_WRONLY) | O_CLOEXEC)) < 0)
            return fail_errno("cannot open %s", door);
    }
    return 0;
}

int cgroup_enter(const struct cgroup *cgroup)
{
    /* A thread that moves itself is the one case in which the kernel takes no global lock. */
    for (size_t i = 0; cgroup->version == 1 && i < CONTROLLER_COUNT; i++)
        if (cgroup->dirs[i] && write_all(cgroup->doors[i], "0", 1) < 0)
            return fail_errno("cannot enter the cgroup %s", cgroup->dirs[i]);
    return 0;
}

/* The number after `key` in a file of keys and numbers, or for NULL the file's only one. */
static uint64_t read_number(const char *dir, const char *file, const char *key)
{
    AUTO_STRV struct strv words = {0};

    if (dir)
        read_words(dir, file, " \n", &words);
    for (size_t i = 0; i < words.count; i++)
        if (!key || (i && text_is(words.items[i - 1], key)))
            return strtoull(words.items[i], NULL, 10);
    return 0;
}

struct cgroup_tally cgroup_tally(const struct cgroup *cgroup)
{
    const char *memory = cgroup->dirs[CONTROLLER_MEMORY];
    bool v2 = cgroup->version == 2;

    return (struct cgroup_tally){
        read_number(memory, v2 ? "memory.events" : "memory.oom_control", "oom_kill"),
        read_number(cgroup->dirs[CONTROLLER_PIDS], "pids.events", "max"),
        read_number(memory, v2 ? "memory.peak" : "memory.max_usage_in_bytes", NULL),
    };
}

/* A process that has just died can keep its cgroup busy for a moment. */
static void remove_folder(const char *dir)
{
    for (int waited = 0; rmdir(dir) < 0 && errno == EBUSY && waited < PATIENCE_MS; waited++)
        usleep(1000);
}

void cgroup_remove(const struct cgroup *cgroup)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (cgroup->dirs[i])
            remove_folder(cgroup->dirs[i]);
    if (!cgroup->aside || cgroup->scope)
        return;

    AUTO_FREE char *parent = path_parent(cgroup->aside);
    AUTO_STRV struct strv members = {0};
    switch_controllers(cgroup, '-');
    read_words(cgroup->aside, "cgroup.procs", "\n", &members);
    STRV_FOREACH (pid, &members)
        set_text(parent, "cgroup.procs", pid);
    remove_folder(cgroup->aside);
}

void cgroup_free(struct cgroup *cgroup)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroup->dirs[i])
            fd_close(&cgroup->doors[i]);
        free(take(&cgroup->dirs[i]));
    }
    free(take(&cgroup->aside));
}
