/*
 * The gvisor boundary: a container whose command is motte-gvisor, which starts runsc on that
 * container's own root and network namespace and muxes the real command to it.
 */
#include "boundary/boundary.h"
#include "box/scratch.h"
#include "box/system.h"
#include "guest/gvisor/layout.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/json.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/program.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

/*
 * The host has a process for each one inside, with a thread for each of gVisor's that has run it.
 */
enum { RUNTIME_MB = 64, RUNTIME_TASKS = 128, TASKS_PER_PROCESS = 64, SPARE_TASKS_MAX = 8192 };
enum { DEFAULT_PROCESSES = 1024 };

/*
 * In gVisor's kernel. Its file server can open any file of the user's, so root must not override a
 * file's mode, nor trace the sudo server, which could in a user namespace. runsc gives no NET_RAW.
 */
static const char root_capabilities[] =
    "CHOWN FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST "
    "NET_ADMIN IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PACCT SYS_ADMIN SYS_BOOT "
    "SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP "
    "MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ";

static int probe(const struct state *state, bool emulate)
{
    AUTO_FREE char *runsc = system_program("runsc");

    if (!runsc)
        return fail("runsc is not in /usr/local/bin or /usr/bin; install it, as with `sudo apt "
                    "install runsc`");
    return container_boundary.probe(state, emulate);
}

static int check(const struct policy *policy, bool has_tools __attribute__((unused)))
{
    if (policy->execute.count)
        return fail("gVisor loads programs itself, so the kernel cannot restrict it to a list; "
                    "leave out `filesystem.execute`, or use the container boundary");
    if (policy->nested)
        return fail("programs cannot make namespaces in gVisor's kernel; leave out `nested`, or "
                    "use the container or microvm boundary");
    return 0;
}

/* runsc can be let through to every socket in its root or to none. */
static int check_sockets(const struct boundary_plan *plan)
{
    const struct mount_plan *mounts = plan->mounts;

    if (plan->has_ssh_agent)
        return fail("host sockets cannot be reached from gVisor; leave out `ssh_agent`, or use the "
                    "container boundary");
    for (const struct mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
        if (mount->socket)
            return fail("host sockets cannot be reached from gVisor; do not grant %s, or use the "
                        "container boundary",
                        mount->path);
    return 0;
}

static void add_mount(json_t *list, const char *path, bool writable)
{
    json_array_append_new(list,
                          json_pack("{ss ss ss s[ss]}", "destination", path, "source", path, "type",
                                    "bind", "options", "rbind", writable ? "rw" : "ro"));
}

/* The container refuses a write anyway, but gVisor would report a refused chmod as done. */
static bool holds_writable(const struct mount_plan *mounts, const struct mount *top)
{
    for (const struct mount *mount = top;
         mount < mounts->items + mounts->count && path_within(mount->path, top->path); mount++)
        if (mount->writable || mount->kind == MOUNT_SCRATCH)
            return true;
    return false;
}

static bool may_change(const struct mount *mount)
{
    return mount->kind == MOUNT_GRANT || mount->kind == MOUNT_OVERLAY || mount->shared ||
           mount->is_watched || (mount->kind == MOUNT_OWN && mount->writable);
}

/*
 * For scratch space, or with NULL for the root. To rename a folder of a saved layer, a copy-up
 * replaces it. If gVisor had cached that folder, it would go on using the emptied one.
 */
static bool has_saved_layers(const struct mount_plan *mounts, const struct mount *mount)
{
    return mounts->saved.count && (!mount || mount->kind == MOUNT_SCRATCH) &&
           scratch_is_on_disk(mounts, mount);
}

/*
 * gVisor caches its root unless that has saved layers, but checks a mount each time. So what the
 * host, a tool or the copy-up of a folder can change is a mount. So is /tmp, or gVisor would keep
 * it past the disk limit's sight.
 * Returns NULL if JSON cannot name one of them.
 */
static json_t *list_mounts(const struct mount_plan *mounts, const struct limit_set *limits)
{
    AUTO_FREE char *size = xformat("size=%ju", (uintmax_t)limit_set_scratch_bytes(limits));
    json_auto_t *list = json_array();
    const char *last = NULL;

    add_mount(list, "/tmp", true);
    /* gVisor's own, since on a file of the host's a named semaphore wakes no other process. */
    json_array_append_new(list, json_pack("{ss ss s[ss]}", "destination", "/dev/shm", "type",
                                          "tmpfs", "options", "mode=1777", size));
    for (const struct mount *mount = mounts->items; mount < mounts->items + mounts->count;
         mount++) {
        if (!(may_change(mount) || has_saved_layers(mounts, mount)) ||
            path_within(mount->path, "/tmp") || (last && path_within(mount->path, last)))
            continue;

        json_auto_t *name = json_string(mount->path);
        if (!name)
            return NULL;
        if (may_change(mount)) /* a read-only grant in a saved home keeps a mount of its own */
            last = mount->path;
        add_mount(list, mount->path, holds_writable(mounts, mount));
    }
    return json_incref(list);
}

static void add_json(struct mount_plan *mounts, const char *path, json_t *document)
{
    AUTO_FREE char *text = allocated(json_dumps(document, JSON_COMPACT));

    mount_plan_add(mounts, MOUNT_TEXT, path, text);
    json_decref(document);
}

static json_t *describe_capabilities(bool has_root)
{
    AUTO_STRV struct strv names = {0};
    json_auto_t *all = json_array();

    strv_split(&names, has_root ? root_capabilities : "", " ");
    STRV_FOREACH (name, &names)
        json_array_append_new(all, json_sprintf("CAP_%s", name));
    return json_pack("{sO sO sO}", "bounding", all, "effective", all, "permitted", all);
}

/* Only the first process is in here. The command and its environment go by the mux. */
static int add_bundle(const struct boundary_plan *plan)
{
    AUTO_FREE char *uid = xformat("%u", plan->identity->uid);
    AUTO_FREE char *gid = xformat("%u", plan->identity->gid);
    json_t *list = list_mounts(plan->mounts, plan->limits);

    if (!list)
        return fail("runsc cannot be given a workspace or a grant whose path is not UTF-8; rename "
                    "it, or use the container boundary");
    add_json(plan->mounts, BUNDLE_PATH,
             json_pack("{ss ss s{ss} s{s[sssss] ss s{si si} so} so s{}}", "ociVersion", "1.0.0",
                       "hostname", BOX_HOSTNAME, "root", "path", SERVED_PATH, "process", "args",
                       LAUNCHER_PATH, INSIDE_OPTION, uid, gid, plan->policy->root ? "1" : "0",
                       "cwd", "/", "user", "uid", 0, "gid", 0, "capabilities",
                       describe_capabilities(plan->policy->root), "mounts", list, "linux"));
    add_json(plan->mounts, TRACE_PATH,
             json_pack("{s{ss s[{ss s[ss]}] s[{ss s{ss si}}]}}", "trace_session", "name", "Default",
                       "points", "name", "sentry/execve", "context_fields", "group_id", "cwd",
                       "sinks", "name", "remote", "config", "endpoint", "@" EXECS_SOCKET, "retries",
                       INT_MAX));
    return 0;
}

static int add_program(struct mount_plan *mounts, const char *path, const char *found)
{
    AUTO_FREE char *real = realpath(found, NULL);

    if (!real)
        return fail_errno("cannot open %s", found);
    boundary_add_own(mounts, path, real);
    return 0;
}

/* The file is the better way, since a program may clear its environment. */
static void preload_compat(const struct boundary_plan *plan)
{
    static const char list[] = "/etc/ld.so.preload";

    if (!mount_plan_shows(plan->mounts, list)) {
        mount_plan_add(plan->mounts, MOUNT_LINK, list, PRELOAD_PATH);
        return;
    }
    STRV_FOREACH (variable, plan->env)
        if (text_after(variable, "LD_PRELOAD="))
            return;
    strv_add(plan->env, "LD_PRELOAD=" COMPAT_PATH);
}

/*
 * The policy's figures are for the workload. gVisor itself refuses a fork past its own count; when
 * the host refuses one of gVisor's, the box may hang. So even the default is set inside.
 */
static void allow_for_runtime(struct limit_set *limits)
{
    struct limit_setting *memory = &limits->of[LIMIT_MEMORY], *tasks = &limits->of[LIMIT_PROCESSES];

    if (memory->is_explicit)
        memory->spare = RUNTIME_MB;
    if (!tasks->is_explicit)
        tasks->value = MIN(tasks->value, DEFAULT_PROCESSES);
    tasks->spare = MIN(RUNTIME_TASKS + TASKS_PER_PROCESS * tasks->value, SPARE_TASKS_MAX);
}

/*
 * Systrap has been runsc's default since June 2023. The help that says so is read from its file,
 * since to ask would start it once more. Go puts such texts after the code.
 */
static bool has_systrap(const char *runsc)
{
    static const char help[] = "specifies which platform to use: ";
    AUTO_FD int fd = open(runsc, O_RDONLY | O_CLOEXEC);
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *file = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (file == MAP_FAILED)
        return true;

    const char *found = memmem(file + size / 2, size / 4, help, sizeof help - 1)
                            ?: memmem(file, size - size / 4, help, sizeof help - 1);
    bool is_old = found && text_after(found + sizeof help - 1, "ptrace");
    munmap(file, size);
    return !is_old;
}

static void put_launcher_first(const struct boundary_plan *plan, const char *platform)
{
    const struct limit_setting *tasks = &plan->limits->of[LIMIT_PROCESSES];
    uint64_t file_size =
        mount_plan_writes_host(plan->mounts) ? 0 : limit_set_bytes(plan->limits, LIMIT_DISK);
    struct strv argv = {0};

    strv_add(&argv, LAUNCHER_PATH);
    strv_take(&argv, xformat("%.0f", tasks->value + 1)); /* with the first */
    strv_take(&argv, xformat("%ju", (uintmax_t)file_size));
    strv_add(&argv, has_saved_layers(plan->mounts, NULL) ? "1" : "0");
    strv_add(&argv, platform);
    STRV_FOREACH (word, plan->argv)
        strv_add(&argv, word);
    strv_free(plan->argv);
    *plan->argv = argv;
}

/* Since 2026, runsc may come with parts of itself in a folder next to it. */
static int add_runsc(struct mount_plan *mounts, const char *runsc)
{
    AUTO_FREE char *real = realpath(runsc, NULL);
    AUTO_FREE char *folder = path_parent(real ?: runsc), *parts = path_join(folder, RUNSC_PARTS);

    if (access(parts, X_OK) == 0 && add_program(mounts, GVISOR_PATH "/" RUNSC_PARTS, parts) < 0)
        return -1;
    return add_program(mounts, RUNSC_PATH, runsc);
}

static int plan_gvisor(struct boundary_plan *plan)
{
    AUTO_FREE char *runsc = system_program("runsc") ?: xstrdup("/usr/bin/runsc");
    AUTO_FREE char *launcher = own_program("motte-gvisor");
    AUTO_FREE char *compat = own_program("motte-gvisor-compat.so");

    /* To map user 0 into runsc's namespace takes a capability that the box does not have. */
    if (plan->identity->uid == 0)
        return fail("runsc cannot be started by the root of a user namespace with no other user; "
                    "run motte outside that namespace, or use the container boundary");
    if (!launcher || !compat || add_program(plan->mounts, COMPAT_PATH, compat) < 0 ||
        check_sockets(plan) < 0 || add_bundle(plan) < 0 ||
        add_program(plan->mounts, LAUNCHER_PATH, launcher) < 0 ||
        add_runsc(plan->mounts, runsc) < 0)
        return -1;
    mount_plan_add(plan->mounts, MOUNT_FOLDER, PRIVATE_PATH, NULL);
    preload_compat(plan);
    allow_for_runtime(plan->limits);

    const char *platform = has_systrap(runsc) ? SYSTRAP : "ptrace";
    put_launcher_first(plan, platform);
    plan->nests = true;
    json_object_update_new(plan->layers,
                           json_pack("{si s{so ss ss}}", "landlock", 0, "gvisor", "runsc",
                                     json_bytes(runsc), "platform", platform, "network", "host"));
    return 0;
}

const struct boundary gvisor_boundary = {
    .caps = {.has_namespaces = true,
             .has_launcher = true,
             .keeps_files_open = true,
             .runtime_mb = RUNTIME_MB,
             .runtime_tasks = SPARE_TASKS_MAX,
             .no_late_paths = "gVisor's mounts cannot be changed after it starts"},
    .probe = probe,
    .check = check,
    .plan = plan_gvisor,
};
