#include "supervisor/plan/mounts.h"

#include "boundary/boundary.h"
#include "boundary/container/live_change.h"
#include "box/execute.h"
#include "box/paths.h"
#include "box/scratch.h"
#include "box/system.h"
#include "dotfiles/dotfiles.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/base/walk.h"
#include "lib/os/program.h"
#include "supervisor/plan/environment.h"
#include "supervisor/plan/git.h"
#include "supervisor/plan/image.h"
#include "supervisor/plan/image_home.h"
#include "supervisor/plan/saved.h"
#include "supervisor/plan/secrets.h"
#include "supervisor/plan/terminfo.h"

#include <sys/stat.h>

enum { SOCKET_TABLE_MAX = 64 << 20, SEARCHED_FILES_MAX = 200000, SEARCHED_DEPTH_MAX = 128 };

int mounts_add_granted(struct box_plan *plan, const struct run *from)
{
    const struct run_context *context = plan->context;
    const struct policy *policy = plan->policy;
    bool has_mounts = caps_of(policy)->has_namespaces;
    struct path_context paths = {context->workspace, context->state->path,
                                 context->policy->inputs != INPUTS_NONE, !has_mounts};
    AUTO_STRV struct strv granted = {0}, hidden = {0};
    struct known_secrets secrets = secrets_list(context);
    AUTO_FREE void *listed = secrets.items;
    struct workspace_request wanted = {
        .state = context->state,
        .run = context->run,
        .policy = policy,
        .grants = &granted,
        .also_hidden = &hidden,
        .from = from,
        .secrets = &secrets,
        .uid = context->identity.host_uid,
        .gid = context->identity.host_gid,
        .has_mounts = has_mounts,
        .is_tools = plan->tool,
        .goes_on = context->lasting && context->lasting->saved,
    };

    dotfiles_list_hidden(policy, user_home(), &hidden);
    plan->mounts.writable_root = policy->rootfs == ROOTFS_SCRATCH || policy->root;
    plan->mounts.has_sudo = policy->root;
    plan->mounts.is_build_step = policy->is_build_step;
    /* Every box is granted these, so `hide` must be able to take something out of them. */
    if (policy->hide.count)
        strv_split(&granted, "/usr /etc", " ");
    if (paths_add(&plan->mounts, policy, &paths, &granted) < 0 ||
        image_plan(policy, context->state, context->run, &plan->mounts) < 0 ||
        workspace_prepare(&wanted, &plan->workspace) < 0)
        return -1;
    return git_plan_programs(context, plan->policy, &plan->mounts, plan->workspace);
}

static struct mount *add_tree(struct mount_plan *mounts, const struct workspace_tree *tree,
                              bool writable)
{
    enum mount_kind kind = tree->upper ? MOUNT_OVERLAY : tree->lower ? MOUNT_OWN : MOUNT_GRANT;
    struct mount *mount = mount_plan_add(mounts, kind, tree->path, tree->lower);

    mount->is_explicit = true;
    mount->withholds = tree->withholds;
    mount->writable = writable;
    mount->is_idmapped = kind == MOUNT_GRANT;
    return mount;
}

static void add_workspace(struct mount_plan *mounts, const struct workspace *workspace,
                          enum inputs inputs)
{
    for (size_t i = 0; i < workspace->tree_count; i++)
        add_tree(mounts, &workspace->trees[i], inputs != INPUTS_READ_ONLY)->tree = i;
    STRV_FOREACH (path, &workspace->masked)
        mount_plan_add(mounts, MOUNT_MASK, path, NULL)->is_hidden = true;
}

/* With the agent's masks and read-only grants, so never more than the agent has. */
int mounts_share_workspace(struct box_plan *plan, const struct container *agent)
{
    const struct run_context *context = plan->context;
    const struct workspace *shared = context->boxes->workspace;
    enum inputs inputs = plan->policy->inputs;

    for (size_t i = 0; inputs != INPUTS_NONE && i < shared->tree_count; i++) {
        struct mount *mount =
            add_tree(&plan->mounts, &shared->trees[i],
                     inputs != INPUTS_READ_ONLY && context->policy->inputs != INPUTS_READ_ONLY);

        mount->shared = true;
        mount->tree = i;
        if (live_share(agent, mount) < 0 ||
            workspace_find_hidden(plan->policy, context->workspace, mount->path, mount->fd,
                                  &plan->workspace->masked) < 0)
            return -1;
    }
    return 0;
}

bool workspace_is_shared_at(const struct workspace *agents, const char *path)
{
    for (size_t i = 0; i < agents->tree_count; i++)
        if (path_within(path, agents->trees[i].path))
            return true;
    return false;
}

/* At the same path as outside, so that ~ in a policy and in the box is one place. */
static char *choose_home(struct box_plan *plan)
{
    const struct run_context *context = plan->context;
    char *home = paths_resolve(&plan->mounts, user_home(), NULL) ?: xstrdup(user_home());
    /* A tool must not find its settings where the agent can write. */
    bool is_exposed = plan->tool && (workspace_is_shared_at(context->boxes->workspace, home) ||
                                     path_within_any(home, &plan->policy->exposed));
    /* A kept home may have files with its path in them. */
    bool is_renamed = plan->policy->user && !plan->policy->home;

    if (!text_is(home, "/") && !is_reserved(home) && !is_exposed && !is_renamed)
        return home;
    free(home);
    return plan->tool ? xstrdup("/.motte/home") : path_join("/home", context->identity.name);
}

/* `kept` is the folder of the kept home that the policy names, or NULL. */
static int add_home(struct mount_plan *mounts, const char *home, const char *kept,
                    const struct policy *policy)
{
    for (size_t i = 0; kept && i < mounts->count; i++)
        if (mounts->items[i].is_explicit && path_within(home, mounts->items[i].path))
            return fail("the box cannot have the kept home '%s' and also be granted %s; remove one "
                        "of the two",
                        policy->home, mounts->items[i].path);

    struct mount *mount = mount_plan_add(mounts, kept ? MOUNT_OWN : MOUNT_SCRATCH, home, kept);
    mount->writable = true;
    mount->is_explicit = kept;
    mount->mode = 0700;
    return 0;
}

/* Runtimes size their heaps and pools by what they read here. */
static void add_cgroups(struct mount_plan *mounts, const struct limit_set *limits)
{
    const struct cgroup *cgroup = &limits->cgroup;
    static const char *const v1_places[] = {
        [CONTROLLER_MEMORY] = "/sys/fs/cgroup/memory",
        [CONTROLLER_PIDS] = "/sys/fs/cgroup/pids",
        [CONTROLLER_CPU] = "/sys/fs/cgroup/cpu",
    };

    if (!limits->of[LIMIT_MEMORY].is_explicit && !limits->of[LIMIT_CPU].is_explicit)
        return;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (cgroup->dirs[i])
            mount_plan_add(mounts, MOUNT_OWN,
                           cgroup->version == 2 ? "/sys/fs/cgroup" : v1_places[i], cgroup->dirs[i]);
}

static int add_guest(struct mount_plan *mounts)
{
    AUTO_FREE char *guest = own_program("motte-guest");

    if (!guest)
        return -1;
    boundary_add_own(mounts, GUEST_PATH, guest);
    return 0;
}

/* Not at their own places: a kept home would hold on to a link from before an upgrade. */
static void add_programs(struct mount_plan *mounts, const struct policy *policy)
{
    STRV_FOREACH (program, &policy->programs) {
        const char *real = strchr(program, '/');
        AUTO_FREE char *link = xformat(PROGRAMS_PATH "/%.*s", (int)(real - program), program);

        mount_plan_add(mounts, MOUNT_LINK, link, real);
    }
}

static char *etc_path(const char *file)
{
    return xformat("/etc/%.*s", (int)strcspn(file, "="), file);
}

static void add_etc(struct mount_plan *mounts, const struct policy *policy)
{
    STRV_FOREACH (file, &policy->etc) {
        AUTO_FREE char *path = etc_path(file);

        mount_plan_add(mounts, MOUNT_TEXT, path, strchr(file, '=') + 1);
    }
}

static int check_etc(const struct mount_plan *mounts, const struct policy *policy)
{
    STRV_FOREACH (file, &policy->etc) {
        AUTO_FREE char *path = etc_path(file);
        const struct mount *mount = mount_plan_find(mounts, path);

        if (mount && (mount->kind != MOUNT_TEXT || !text_is(mount->path, path)))
            return fail("cannot create the policy's %s, because the box already has %s; remove one "
                        "of the two, or grant a narrower path",
                        path, mount->path);
    }
    return 0;
}

static bool reaches_unasked(const struct mount_plan *mounts, const char *socket)
{
    const struct mount *mount = mount_plan_find(mounts, socket);

    return mount && mount->kind != MOUNT_OVERLAY && !mount->socket &&
           mount_plan_shows(mounts, socket);
}

void mounts_list_sockets(const struct mount_plan *mounts, struct strv *sockets)
{
    AUTO_FREE char *table = NULL;
    AUTO_STRV struct strv lines = {0};

    if (read_file(AT_FDCWD, "/proc/net/unix", SOCKET_TABLE_MAX, &table, NULL) < 0)
        return;
    strv_split(&lines, table, "\n");
    STRV_FOREACH (line, &lines) {
        const char *named = strstr(line, " /");
        AUTO_FREE char *path = named ? realpath(named + 1, NULL) : NULL;

        if (path && reaches_unasked(mounts, path))
            strv_add_once(sockets, path);
    }
}

struct socket_search {
    const struct mount_plan *mounts;
    struct strv *found;
    size_t looked_at;
};

static int note_socket(void *context, const struct walk_entry *entry)
{
    struct socket_search *search = context;

    if (S_ISSOCK(entry->status.st_mode) && reaches_unasked(search->mounts, entry->path))
        strv_add_once(search->found, entry->path);
    return ++search->looked_at < SEARCHED_FILES_MAX ? 0 : -1;
}

/* The kernel's table lacks those of other network namespaces, and has some by a relative path. */
int mounts_cover_sockets(struct mount_plan *mounts)
{
    AUTO_STRV struct strv sockets = {0};

    mounts_list_sockets(mounts, &sockets);
    FOREACH (mount, mounts) {
        struct walk walk = {note_socket, &(struct socket_search){mounts, &sockets},
                            SEARCHED_DEPTH_MAX};

        if (mount->kind == MOUNT_GRANT && walk_at(&walk, AT_FDCWD, mount->path, mount->path) < 0)
            say("%s is too large to search for sockets, so with `nested: true` the box may reach "
                "some of those in it",
                mount->path);
    }
    STRV_FOREACH (path, &sockets)
        mount_plan_add(mounts, MOUNT_MASK, path, NULL);
    return sockets.count ? mount_plan_settle(mounts) : 0;
}

const char *mounts_choose_directory(struct box_plan *plan)
{
    const char *wanted = plan->invocation.directory, *workspace = plan->context->workspace;
    bool has_workspace = plan->policy->inputs != INPUTS_NONE;

    if (!plan->tool && has_workspace)
        return path_within(wanted, workspace) ? wanted : workspace;
    if (!plan->tool)
        return text_is(wanted, "/") || mount_plan_shows(&plan->mounts, wanted)
                   ? wanted
                   : (plan->image_directory = image_directory(plan)) ?: plan->boundary.home;

    /* The tool's caller names it, so it counts only if both boxes have it. */
    AUTO_FREE char *clean = path_absolute("/", wanted);
    if (text_is(clean, wanted) && mount_plan_shows(&plan->mounts, wanted) &&
        mount_plan_shows(&plan->context->boxes->mounts, wanted))
        return wanted;
    return has_workspace ? NOWHERE_PATH : plan->boundary.home;
}

static int restrict_programs(struct mount_plan *mounts, const struct policy *policy)
{
    if (!policy->execute.count)
        return 0;
    strv_add(&mounts->programs, GUEST_PATH);
    STRV_FOREACH (program, &policy->executables)
        strv_add(&mounts->programs, program);
    return execute_plan(mounts);
}

int mounts_add_own(struct box_plan *plan)
{
    const struct run_context *context = plan->context;
    struct mount_plan *mounts = &plan->mounts;
    const struct boundary_caps *caps = caps_of(plan->policy);
    AUTO_FREE char *runtime = runtime_folder(&context->identity);

    if (caps->runs == RUNS_PROGRAMS && context->lasting && !plan->tool) {
        if (saved_plan(context->lasting, context->state, caps->has_namespaces, mounts) < 0)
            return -1;
    } else if (caps->runs == RUNS_PROGRAMS && caps->has_namespaces)
        scratch_plan(mounts, context->state, context->run, plan->tool);
    add_workspace(mounts, plan->workspace, plan->policy->inputs);
    add_programs(mounts, plan->policy);
    add_etc(mounts, plan->policy);
    terminfo_plan(plan->policy, context->workspace, mounts);

    /* A build step has only the image's homes, since what it writes there is to be kept. */
    const char *home = plan->boundary.home =
        mounts->is_build_step ? xstrdup("/") : choose_home(plan);
    if (add_guest(mounts) < 0 ||
        (!mounts->is_build_step && add_home(mounts, home, plan->workspace->home, plan->policy) < 0))
        return -1;
    if (!mounts->is_build_step)
        mount_plan_add(mounts, MOUNT_SCRATCH, runtime, NULL)->mode = 0700;
    mount_plan_add(mounts, MOUNT_MASK, context->state->path, NULL);
    add_cgroups(mounts, &plan->limits);
    if (!mounts->is_build_step) /* which may write /etc/gitconfig */
        git_plan_mounts(&context->boxes->workspace->git, plan->policy, &plan->credentials, mounts);
    return system_add(mounts, &(struct system_facts){&context->identity, home, context->run->id});
}

int mounts_finish(struct mount_plan *mounts, const struct policy *policy)
{
    if (paths_add_scratch(mounts, policy) < 0 || mount_plan_settle(mounts) < 0 ||
        check_etc(mounts, policy) < 0)
        return -1;
    return restrict_programs(mounts, policy);
}
