/* What the process boundary can give, and its plan. syscall_broker.h tells how it works. */
#include "boundary/process/init.h"
#include "boundary/process/layout.h"
#include "boundary/process/rules.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"

#include <arpa/inet.h>
#include <fcntl.h>

#define NO_NETWORK "the box has no network of its own"

static int probe(const struct state *state __attribute__((unused)),
                 bool emulate __attribute__((unused)))
{
    if (access("/proc/thread-self/children", R_OK) < 0)
        return fail(
            "it finds a box's processes by /proc/PID/task/TID/children, which this kernel lacks");
    return landlock_abi() < 0 ? -1 : 0;
}

static int check(const struct policy *policy, bool has_tools)
{
    const struct {
        bool is_needed;
        const char *key, *why;
    } needs[] = {
        {has_tools, "tools", "a tool's box shares mounts with its caller's"},
        {policy->root, "root", "the box has no user namespace and no root file system of its own"},
        {policy->image, "filesystem.image", "the box uses the host's root file system"},
        {policy->rootfs == ROOTFS_SCRATCH, "rootfs: scratch",
         "the box uses the host's root file system"},
        {policy->writable.count, "filesystem.writable",
         "scratch space is only in $TMPDIR and $HOME"},
        {policy->caches.count, "filesystem.caches", "a cache is a mount"},
        {policy->etc.count, "filesystem.etc", "the box uses the host's /etc"},
        {policy->execute.count, "filesystem.execute",
         "without mounts, the dynamic loader could still run any program"},
        {policy->publish.count, "network.publish", NO_NETWORK},
        {policy->nested, "nested",
         "Landlock, which is all that hides the host's files, forbids mounts"},

    };

    for (size_t i = 0; i < COUNT(needs); i++)
        if (needs[i].is_needed)
            return fail(
                "it cannot support `%s`, because %s; leave that out, or use another boundary",
                needs[i].key, needs[i].why);
    return 0;
}

/* The copy is at another path. Nothing can be mounted in it, and a .git file cannot point to it. */
static int adopt_copy(const struct boundary_plan *plan)
{
    const struct workspace *workspace = plan->workspace;
    const struct workspace_tree *tree = workspace->trees;

    if (!workspace->tree_count || !tree->lower)
        return 0;
    if (workspace->tree_count > 1)
        return fail("it cannot copy a worktree or a submodule, whose .git points at %s; run in the "
                    "main checkout, or hide .git",
                    workspace->trees[1].path);
    for (struct mount *mount = plan->mounts->items;
         mount < plan->mounts->items + plan->mounts->count; mount++)
        if (mount->kind == MOUNT_GRANT && path_within(mount->path, tree->path))
            return fail("it cannot put %s into a copy of the workspace; leave that grant out",
                        mount->path);
        else if (mount->kind == MOUNT_OVERLAY) {
            free(mount->source);
            mount->source = xstrdup(tree->upper);
        }

    AUTO_FD int copy = tree->upper ? open(tree->upper, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return tree->upper ? workspace_seed(workspace, 0, copy) : 0;
}

static void use_watchdog_for_limits(struct limit_set *limits)
{
    /* Outside a user namespace, RLIMIT_NPROC would count all that the user runs. */
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (limits->of[limit].by == BY_RLIMIT)
            limits->of[limit].by = BY_WATCHDOG;
}

static int plan(struct boundary_plan *plan)
{
    struct syscall_broker *broker = plan->data = xalloc(sizeof *broker);
    /* 127.128.0.0/9, and never the first or the last of a /24. */
    uint32_t own = (uint32_t)strtoull(plan->run->id, NULL, 16);

    *broker = (struct syscall_broker){.rules.fd = -1,
                                      .allow = &plan->policy->rules.allow,
                                      .run_id = plan->run->id,
                                      .loopback = {htonl(0x7f800040 | (own & 0x7fff3f))}};
    use_watchdog_for_limits(plan->limits);
    json_object_set_new(plan->layers, "namespaces", json_array());
    if (adopt_copy(plan) < 0 || layout_make(broker, plan) < 0)
        return -1;
    plan->folder = plan->mounts->scratch ? NULL : broker->folder;
    return rules_from_mounts(broker, plan->mounts);
}

const struct boundary process_boundary = {
    .caps = {.no_ports = NO_NETWORK,
             .no_late_commands = "a later command cannot join the Landlock rules of the first; "
                                 "use `motte start`, or another boundary",
             .no_late_paths = "Landlock's rules cannot be changed after the box has started"},
    .probe = probe,
    .check = check,
    .plan = plan,
    .start = process_init_start,
    .on_syscall = syscall_broker_serve,
    .stop = process_init_stop,
    .release = syscall_broker_free,
};
