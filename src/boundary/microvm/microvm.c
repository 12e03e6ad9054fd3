/* The microvm boundary: the container's command becomes the launcher (guest/microvm/launcher.h). */
#include "boundary/boundary.h"
#include "boundary/microvm/store.h"
#include "box/beside.h"
#include "box/scratch.h"
#include "guest/microvm/layout.h"
#include "lib/base/alloc.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/program.h"

#include <sys/stat.h>

enum {
    OVERHEAD_MB = 384,   /* QEMU, its translated code, and the guest's kernel */
    OVERHEAD_TASKS = 96, /* most of them the threads of 9p */
    USUAL_CORES = 4,
};

static int probe(const struct state *state, bool emulate)
{
    if (qemu_host_check(emulate) < 0)
        return -1;

    json_auto_t *label = snapshot_check(state, &(struct machine){emulate});
    if (label)
        return 0;

    AUTO_FREE char *reason = xstrdup(error_text());
    return fail("%s; run `motte prepare microvm%s`", reason, emulate ? " --emulate" : "");
}

static bool is_own_loopback(const struct rule *rule)
{
    return text_is(rule->host, LOCALHOST) || text_is(rule->host, "127.0.0.1");
}

static int check_rule(const struct rule *rule)
{
    if (strchr(rule->host, ':'))
        return fail("%s: the guest has no IPv6, so it cannot reach %s; allow a name", rule->place,
                    rule->host);
    if (host_is_address(rule->host) && text_after(rule->host, "127.") && !is_own_loopback(rule))
        return fail("%s: the guest can reach the host's loopback only by the name localhost",
                    rule->place);
    return 0;
}

static int check(const struct policy *policy, bool has_tools __attribute__((unused)))
{
    if (policy->execute.count)
        return fail("it cannot enforce `execute`, since the guest runs whatever it can read; leave "
                    "that out, or use the container boundary");
    if (policy->publish.count > FORWARDS_MAX / 2)
        return fail("it can publish at most %d ports", FORWARDS_MAX / 2);
    FOREACH (rule, &policy->rules.allow)
        if (check_rule(rule) < 0)
            return -1;
    return 0;
}

static int check_mounts(const struct boundary_plan *plan)
{
    if (plan->has_ssh_agent)
        return fail("it cannot forward an ssh agent, because sockets cannot cross this boundary");
    for (const struct mount *mount = plan->mounts->items;
         mount < plan->mounts->items + plan->mounts->count; mount++) {
        if (mount->socket)
            return fail("it cannot grant %s, because sockets cannot cross this boundary",
                        mount->path);
        if (path_within(mount->path, VM_RUNTIME) ||
            (mount->is_explicit && !path_within(mount->path, "/dev/shm") &&
             (path_within(mount->path, "/dev") || path_within(mount->path, "/sys"))))
            return fail("it cannot grant %s, since the guest has its own", mount->path);
    }
    return 0;
}

static int add_runtime_file(struct mount_plan *mounts, const char *path, const char *source)
{
    AUTO_FREE char *real = source ? realpath(source, NULL) : NULL;

    if (!real)
        return fail("cannot find %s for the container of QEMU", source ?: path_name(path));
    boundary_add_own(mounts, path, real);
    return 0;
}

static int add_runtime_files(const struct boundary_plan *plan)
{
    AUTO_FREE char *launcher = own_program("motte-microvm"), *qemu = system_program(QEMU_PROGRAM);
    AUTO_FREE char *backlog = own_program("motte-microvm-backlog.so");
    AUTO_FREE char *whole_root = plan->policy->root ? own_program("motte-microvm-root.so") : NULL;
    AUTO_FREE char *sparse = plan->guest ? own_program("motte-microvm-sparse.so") : NULL;
    AUTO_FREE char *loader = system_loader(), *libraries = system_libraries();
    AUTO_FREE char *snapshot =
        xformat("%s/" STORE "/%s", plan->state->path, snapshot_name(plan->emulate));
    AUTO_FREE char *real = realpath(snapshot, NULL);
    const char *const files[][2] = {{VM_LAUNCHER, launcher}, {VM_SNAPSHOT, snapshot},
                                    {VM_FIRMWARE, FIRMWARE}, {VM_QEMU, qemu},
                                    {VM_LOADER, loader},     {VM_LIBRARIES, libraries},
                                    {VM_BACKLOG, backlog}};

    /* The state folder is never granted, but the store may be a link out of it. */
    if (real && mount_plan_writes(plan->mounts, real))
        return fail("the box could change the snapshot, %s; grant less", real);
    for (size_t i = 0; i < COUNT(files); i++)
        if (add_runtime_file(plan->mounts, files[i][0], files[i][1]) < 0)
            return -1;
    if (plan->policy->root && add_runtime_file(plan->mounts, VM_WHOLE_ROOT, whole_root) < 0)
        return -1;
    if (plan->guest && add_runtime_file(plan->mounts, VM_SPARSE, sparse) < 0)
        return -1;
    mount_plan_add(plan->mounts, MOUNT_SCRATCH, VM_SCRATCH, NULL)->mode = 0700;
    if (!plan->emulate)
        mount_plan_add(plan->mounts, MOUNT_DEVICE, "/dev/kvm", NULL);
    return 0;
}

/* What is only read in /usr is taken to be as steady as the rest of it. */
static bool is_live(const struct mount *mount)
{
    return mount->writable || mount->shared || mount->is_watched || mount->kind == MOUNT_OVERLAY ||
           (mount->kind == MOUNT_GRANT && !path_within(mount->path, "/usr"));
}

static void add_file_settings(const struct boundary_plan *plan, struct strv *arguments)
{
    AUTO_FREE char *run = xformat("%s/runs/%s", plan->state->path, plan->run->id);
    const char *live = NULL;

    strv_take(arguments, xformat("writable=%d", plan->mounts->writable_root));
    strv_take(arguments, xformat("lasting=%d", plan->mounts->is_lasting));
    for (const struct mount *mount = plan->mounts->items;
         mount < plan->mounts->items + plan->mounts->count; mount++) {
        if (mount->kind == MOUNT_OWN && !mount->writable && path_within(mount->source, run))
            strv_take(arguments, xformat("await=%s", mount->path));
        if (live && path_within(mount->path, live))
            continue;
        if (mount->kind == MOUNT_SCRATCH && !mount->is_watched &&
            scratch_is_on_disk(plan->mounts, mount))
            strv_take(arguments, xformat("on_disk=%s", mount->path));
        if (mount->kind == MOUNT_SCRATCH && !mount->is_watched)
            strv_take(arguments, xformat("scratch=%s", mount->path));
        else if (mount->kind != MOUNT_SYSTEM && is_live(mount))
            strv_take(arguments, xformat("live=%s", live = mount->path));
    }
}

/* What is written in the guest's own memory could not be kept, least of all from a killed run. */
static void share_beside(const struct boundary_plan *plan, struct strv *arguments)
{
    AUTO_FREE char *top = plan->workspace->tree_count && inputs_are_writable(plan->policy->inputs)
                              ? beside_top(plan->mounts, plan->run->workspace)
                              : NULL;

    if (top)
        strv_take(arguments, xformat("live=%s", top));
}

static void move_temporary_files(const struct boundary_plan *plan, const struct strv *arguments)
{
    if (!strv_has(arguments, "live=/tmp"))
        return;
    STRV_FOREACH (variable, plan->env)
        if (text_after(variable, "TMPDIR="))
            return;
    strv_add(plan->env, "TMPDIR=/var/tmp"); /* programs make sockets there, and 9p holds none */
}

static void add_port_settings(const struct policy *policy, struct strv *arguments)
{
    FOREACH (rule, &policy->rules.allow) {
        bool is_web = !rule->port || port_is_web((unsigned)rule->port);
        AUTO_FREE char *argument =
            xformat("localhost=%ju", is_web ? PORT_HTTP : (uintmax_t)rule->port);

        if (is_own_loopback(rule))
            strv_add_once(arguments, argument);
        if (is_own_loopback(rule) && is_web)
            strv_add_once(arguments, "localhost=443");
    }
    STRV_FOREACH (port, &policy->publish) {
        AUTO_FREE char *argument = xformat("publish=%u", policy_port(port).box);

        strv_add_once(arguments, argument);
    }
}

/* The guest's kernel holds the command to its limits, and the container's hold QEMU. */
static void share_limits(const struct boundary_plan *plan, const struct machine *machine,
                         struct strv *arguments)
{
    struct limit_setting *memory = &plan->limits->of[LIMIT_MEMORY];
    struct limit_setting *processes = &plan->limits->of[LIMIT_PROCESSES];

    if (memory->value < machine->memory_mb)
        strv_take(arguments,
                  xformat("memory=%ju", (uintmax_t)limit_set_bytes(plan->limits, LIMIT_MEMORY)));
    else if (memory->is_explicit && memory->value > machine->memory_mb)
        say("the guest has only %u MiB; for more, run `motte prepare microvm%s --memory %.0f`",
            machine->memory_mb, machine->emulated ? " --emulate" : "", memory->value);
    strv_take(arguments, xformat("disk=%ju", (uintmax_t)limit_set_bytes(plan->limits, LIMIT_DISK)));
    if (!mount_plan_writes_host(plan->mounts))
        strv_take(arguments,
                  xformat("file=%ju", (uintmax_t)limit_set_bytes(plan->limits, LIMIT_DISK)));
    strv_take(arguments, xformat("processes=%ju", (uintmax_t)limit_set_tasks(plan->limits)));
    memory->spare = memory->is_explicit ? OVERHEAD_MB : 0;
    processes->spare = OVERHEAD_TASKS + machine->cores;
}

/* A path for which the guest needs a 9p share of its own, as a new string; or NULL. */
static char *find_shared(const struct mount_plan *mounts, const struct strv *arguments)
{
    STRV_FOREACH (argument, arguments)
        if (text_after(argument, "live="))
            return xstrdup(text_after(argument, "live="));
    FOREACH (mount, mounts) {
        AUTO_FREE char *parent = path_parent(mount->path);
        const struct mount *outer = mount_plan_find(mounts, parent);

        /* It is read-only, and would not be so in a copy of that scratch space. */
        if ((mount->kind == MOUNT_OWN || mount->kind == MOUNT_GRANT ||
             mount->kind == MOUNT_PROGRAM) &&
            outer && outer->kind == MOUNT_SCRATCH)
            return xstrdup(mount->path);
    }
    return NULL;
}

/* Saved memory holds a guest that was built from these arguments, on that machine. */
static int plan_memory(struct boundary_plan *plan, const json_t *label, struct strv *arguments)
{
    AUTO_FREE char *shared = plan->mounts->is_lasting ? find_shared(plan->mounts, arguments) : NULL;

    if (shared && plan->saved_guest)
        return fail("the saved files are those of a guest that shared no folder with the host, so "
                    "this one cannot have %s",
                    shared);
    if (shared || !plan->mounts->is_lasting)
        return 0;
    strv_add(arguments, "contained=1");
    FOREACH (mount, plan->mounts) {
        if (plan->mounts->writable_root && mount_is_renewed(mount))
            strv_take(arguments, xformat("renew=%s", mount->path));
        if (mount->is_on_image) /* here that makes it an overlay, which remembers what is removed */
            strv_take(arguments, xformat("live=%s", mount->path));
    }

    json_auto_t *all =
        json_pack("[O o i]", label, json_bytes_list(arguments->items), plan->identity->uid);
    AUTO_FREE char *text = allocated(json_dumps(all, JSON_SORT_KEYS));
    plan->guest = json_pack("{ss}", "settings", hash_bytes(text, strlen(text)).hex);
    plan->restores_memory = plan->has_saved_memory && json_equal(plan->guest, plan->saved_guest);
    if (plan->has_saved_memory && !plan->restores_memory)
        say_problem(
            "the box has only the saved files, and not the saved memory: its limits, mounts "
            "or ports are not the same as then, or motte, QEMU or the guest's kernel is not");
    return 0;
}

static json_t *describe(const struct machine *machine, const json_t *label, bool may_nest)
{
    return json_pack("{ss sb sO si si so*}", "accelerator", machine->emulated ? "tcg" : "kvm",
                     "hardware_boundary", !machine->emulated, "kernel",
                     json_object_get(json_object_get(label, "kernel"), "release"), "memory_mb",
                     machine->memory_mb, "cores", machine->cores, "user_namespaces",
                     may_nest ? json_true() : NULL);
}

static int plan(struct boundary_plan *plan)
{
    struct machine machine = {plan->emulate};
    json_auto_t *label = snapshot_check(plan->state, &machine);
    AUTO_STRV struct strv arguments = {0};

    if (!label || check_mounts(plan) < 0)
        return -1;
    strv_add(&arguments, VM_LAUNCHER);
    strv_take(&arguments, xformat("emulated=%d", machine.emulated));
    strv_take(&arguments, xformat("size=%u", machine.memory_mb));
    strv_take(&arguments, xformat("cores=%u", machine.cores));
    strv_take(&arguments, xformat("nest=%d", policy_may_nest(plan->policy)));
    strv_take(&arguments, xformat("root=%d", plan->policy->root));
    share_limits(plan, &machine, &arguments);
    add_file_settings(plan, &arguments);
    share_beside(plan, &arguments);
    move_temporary_files(plan, &arguments);
    add_port_settings(plan->policy, &arguments);
    if (plan_memory(plan, label, &arguments) < 0)
        return -1;
    strv_add(&arguments, "--");
    STRV_FOREACH (argument, plan->argv)
        strv_add(&arguments, argument);
    strv_free(plan->argv);
    *plan->argv = arguments;
    arguments = (struct strv){0};
    json_object_set_new(plan->layers, "microvm",
                        describe(&machine, label, policy_may_nest(plan->policy)));
    if (plan->mounts->is_lasting)
        json_object_set_new(json_object_get(plan->layers, "microvm"), "saves_memory",
                            json_boolean(plan->guest));
    return add_runtime_files(plan);
}

const struct boundary microvm_boundary = {
    .caps = {.has_namespaces = true,
             .has_launcher = true,
             .boots_guest = true,
             .runtime_mb = OVERHEAD_MB,
             .runtime_tasks = OVERHEAD_TASKS + USUAL_CORES,
             .no_late_paths = "a microvm's mounts cannot be changed after it starts"},
    .probe = probe,
    .check = check,
    .plan = plan,
};
