#include "supervisor/plan.h"

#include "boundary/boundary.h"
#include "boundary/container/live_change.h"
#include "boundary/container/whiteouts.h"
#include "box/execute.h"
#include "box/paths.h"
#include "box/system.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "supervisor/environment.h"
#include "supervisor/git.h"
#include "supervisor/image.h"

enum { SOCKET_TABLE_MAX = 64 << 20 };

static void add_secret(struct known_secrets *secrets, struct known_secret secret)
{
    secrets->items = xgrow(secrets->items, secrets->count, sizeof secret);
    secrets->items[secrets->count++] = secret;
}

static void add_secrets(struct known_secrets *secrets, const struct credentials_held *held)
{
    for (const struct credential *each = held->items; each && each < held->items + held->count;
         each++)
        add_secret(secrets,
                   (struct known_secret){each->secret->name, each->value, each->placeholder});
    HELD_FOREACH (each, &held->databases)
        if (each->password)
            add_secret(secrets, (struct known_secret){each->database->name, each->password});
}

static void known_secrets_free(struct known_secrets *secrets)
{
    free(secrets->items);
}

int plan_grants(const struct session *session, const struct policy *policy,
                struct mount_plan *mount_plan, struct workspace **workspace)
{
    const struct session_request *request = session->request;
    struct grant_bounds bounds = {request->workspace, request->state->path,
                                  session->policy->inputs != INPUTS_NONE,
                                  !caps_of(policy)->has_namespaces};
    AUTO_STRV struct strv granted = {0};
    SCOPED(known_secrets_free) struct known_secrets secrets = {0};
    struct workspace_request wanted = {
        .state = request->state,
        .run = session->run,
        .policy = policy,
        .grants = &granted,
        .from = policy == session->policy ? request->from : NULL,
        .secrets = &secrets,
        .uid = session->identity.host_uid,
        .gid = session->identity.host_gid,
        .is_tools = policy != session->policy,
        .has_mounts = caps_of(policy)->has_namespaces,
    };

    add_secrets(&secrets, &session->credentials);
    TOOL_PLANS_FOREACH (tool_plan, &session->tool_plans)
        add_secrets(&secrets, &tool_plan->credentials);
    mount_plan->writable_root = policy->rootfs == ROOTFS_SCRATCH;
    /* Every box is granted these, so `hide` must be able to take something out of them. */
    if (policy->hide.count)
        strv_split(&granted, "/usr /etc", " ");
    if (grants_add(mount_plan, policy, &bounds, &granted) < 0 ||
        image_plan(policy, request->state, session->run, mount_plan) < 0 ||
        workspace_prepare(&wanted, workspace) < 0)
        return -1;
    return git_plan_programs(session, policy, mount_plan, *workspace);
}

static struct mount *add_tree(struct mount_plan *mount_plan, const struct workspace_tree *tree,
                              bool writable)
{
    enum mount_kind kind = tree->upper ? NODE_OVERLAY : tree->lower ? NODE_OWN : NODE_GRANT;
    struct mount *node = mount_plan_add(mount_plan, kind, tree->path, tree->lower);

    node->asked = true;
    node->withholds = tree->withholds;
    node->writable = writable;
    node->lent = kind == NODE_GRANT;
    return node;
}

static void add_workspace(struct mount_plan *mount_plan, const struct workspace *workspace,
                          enum inputs inputs)
{
    for (size_t i = 0; i < workspace->tree_count; i++)
        add_tree(mount_plan, &workspace->trees[i], inputs != INPUTS_READ_ONLY)->tree = i;
    STRV_FOREACH (path, &workspace->frozen)
        mount_plan_add(mount_plan, NODE_FROZEN, path, NULL);
    STRV_FOREACH (path, &workspace->masked)
        mount_plan_add(mount_plan, NODE_MASK, path, NULL)->is_hidden = true;
}

/* With the agent's masks and frozen files, so never more than the agent has. */
static int share_workspace(struct session *session)
{
    const struct session *agent = session->outer;
    enum inputs inputs = session->policy->inputs;

    for (size_t i = 0; inputs != INPUTS_NONE && i < agent->workspace->tree_count; i++) {
        struct mount *node =
            add_tree(&session->mount_plan, &agent->workspace->trees[i],
                     inputs != INPUTS_READ_ONLY && agent->policy->inputs != INPUTS_READ_ONLY);

        node->shared = true;
        node->tree = i;
        if (live_share(&agent->container, node) < 0 ||
            workspace_find_hidden(session->policy, agent->request->workspace, node->path, node->fd,
                                  &session->workspace->masked) < 0)
            return -1;
    }
    return 0;
}

bool plan_shares(const struct session *agent, const char *path)
{
    for (size_t i = 0; i < agent->workspace->tree_count; i++)
        if (path_within(path, agent->workspace->trees[i].path))
            return true;
    return false;
}

/* A tool must not find its settings where the agent can write. */
static bool can_be_home(const struct session *session, const char *path)
{
    return !text_is(path, "/") && !is_reserved(path) &&
           !(session->outer && (plan_shares(session->outer, path) ||
                                path_within_any(path, &session->policy->exposed)));
}

/* At the same path as outside, so that ~ in a policy and in the box is one place. */
static int add_home(struct session *session)
{
    struct mount_plan *mount_plan = &session->mount_plan;
    const char *kept = session->workspace->home;

    session->home = grants_follow(mount_plan, user_home(), NULL) ?: xstrdup(user_home());
    if (!can_be_home(session, session->home)) {
        free(session->home);
        session->home = path_join(session->outer ? "/.motte" : "/home",
                                  session->outer ? "home" : session->identity.name);
    }
    for (size_t i = 0; kept && i < mount_plan->count; i++)
        if (mount_plan->nodes[i].asked && path_within(session->home, mount_plan->nodes[i].path))
            return fail(
                "the box cannot have the kept home '%s' where it is given %s; leave one out",
                session->policy->home, mount_plan->nodes[i].path);

    struct mount *node =
        mount_plan_add(mount_plan, kept ? NODE_OWN : NODE_SCRATCH, session->home, kept);
    node->writable = true;
    node->asked = kept;
    node->mode = 0700;

    AUTO_FREE char *runtime = runtime_folder(&session->identity);
    mount_plan_add(mount_plan, NODE_SCRATCH, runtime, NULL)->mode = 0700;
    return 0;
}

/* Runtimes size their heaps and pools by what they read here. */
static void add_cgroups(struct mount_plan *mount_plan, const struct quota *quota)
{
    const struct cgroup *cgroup = &quota->cgroup;
    static const char *const v1_places[] = {
        [CONTROLLER_MEMORY] = "/sys/fs/cgroup/memory",
        [CONTROLLER_PIDS] = "/sys/fs/cgroup/pids",
        [CONTROLLER_CPU] = "/sys/fs/cgroup/cpu",
    };

    if (!quota->of[LIMIT_MEMORY].asked && !quota->of[LIMIT_CPU].asked)
        return;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (cgroup->dirs[i])
            mount_plan_add(mount_plan, NODE_OWN,
                           cgroup->version == 2 ? "/sys/fs/cgroup" : v1_places[i], cgroup->dirs[i]);
}

static int add_own(struct session *session)
{
    AUTO_FREE char *guest = own_program("motte-guest");
    struct system_facts facts = {&session->identity, session->home, session->run->id};
    struct stat status;

    if (!guest)
        return -1;
    mount_plan_add(&session->mount_plan, NODE_OWN, GUEST_PATH, guest)->lent =
        stat(guest, &status) == 0 && !(status.st_mode & S_IROTH);
    mount_plan_add(&session->mount_plan, NODE_MASK, session->request->state->path, NULL);
    add_cgroups(&session->mount_plan, &session->quota);
    git_plan_mounts(session);
    return system_add(&session->mount_plan, &facts);
}

/* Not at their own places: a kept home would hold on to a link from before an upgrade. */
static void add_programs(struct mount_plan *mount_plan, const struct policy *policy)
{
    STRV_FOREACH (program, &policy->programs) {
        const char *real = strchr(program, '/');
        AUTO_FREE char *link = xformat(PROGRAMS_PATH "/%.*s", (int)(real - program), program);

        mount_plan_add(mount_plan, NODE_LINK, link, real);
    }
}

static char *etc_path(const char *file)
{
    return xformat("/etc/%.*s", (int)strcspn(file, "="), file);
}

static void add_etc(struct mount_plan *mount_plan, const struct policy *policy)
{
    STRV_FOREACH (file, &policy->etc) {
        AUTO_FREE char *path = etc_path(file);

        mount_plan_add(mount_plan, NODE_TEXT, path, strchr(file, '=') + 1);
    }
}

static int check_etc(const struct mount_plan *mount_plan, const struct policy *policy)
{
    STRV_FOREACH (file, &policy->etc) {
        AUTO_FREE char *path = etc_path(file);
        const struct mount *node = mount_plan_find(mount_plan, path);

        if (node && (node->kind != NODE_TEXT || !text_is(node->path, path)))
            return fail("the box cannot have the policy's %s, since it has %s already; leave one "
                        "out, or grant less",
                        path, node->path);
    }
    return 0;
}

/* Where Landlock cannot refuse them, the sockets beneath grants are at least made known. */
static void find_sockets(struct session *session)
{
    AUTO_FREE char *table = NULL;
    AUTO_STRV struct strv lines = {0};

    if (landlock_abi() >= LANDLOCK_ABI_SOCKETS || !caps_of(session->policy)->has_namespaces ||
        read_file(AT_FDCWD, "/proc/net/unix", SOCKET_TABLE_MAX, &table, NULL) < 0)
        return;
    strv_split(&lines, table, "\n");
    STRV_FOREACH (line, &lines) {
        const char *named = strstr(line, " /");
        AUTO_FREE char *path = named ? realpath(named + 1, NULL) : NULL;
        const struct mount *node = path ? mount_plan_find(&session->mount_plan, path) : NULL;

        if (node && node->kind != NODE_OVERLAY && !node->socket &&
            mount_plan_shows(&session->mount_plan, path))
            strv_add_once(&session->sockets, path);
    }
}

static const char *choose_directory(const struct session *session)
{
    const struct session_request *request = session->request;

    if (session->policy->inputs == INPUTS_NONE)
        return text_is(request->directory, "/") ||
                       mount_plan_shows(&session->mount_plan, request->directory)
                   ? request->directory
                   : session->home;
    return path_within(request->directory, request->workspace) ? request->directory
                                                               : request->workspace;
}

/* The caller names it, so it counts only if both boxes have it. */
static const char *choose_tools_directory(struct session *session)
{
    const char *directory = session->request->directory;
    AUTO_FREE char *clean = path_absolute("/", directory);

    if (text_is(clean, directory) && mount_plan_shows(&session->mount_plan, directory) &&
        mount_plan_shows(&session->outer->mount_plan, directory))
        return directory;
    return session->policy->inputs == INPUTS_NONE ? session->home : NOWHERE_PATH;
}

static int restrict_programs(struct mount_plan *mount_plan, const struct policy *policy)
{
    if (!policy->execute.count)
        return 0;
    strv_add(&mount_plan->programs, GUEST_PATH);
    STRV_FOREACH (program, &policy->executables)
        strv_add(&mount_plan->programs, program);
    return execute_plan(mount_plan);
}

static int plan_mounts(struct session *session)
{
    struct mount_plan *mount_plan = &session->mount_plan;

    add_workspace(mount_plan, session->workspace, session->policy->inputs);
    add_programs(mount_plan, session->policy);
    add_etc(mount_plan, session->policy);
    if (add_home(session) < 0 || add_own(session) < 0 || gateway_plan(session) < 0 ||
        grants_add_scratch(mount_plan, session->policy) < 0 || mount_plan_settle(mount_plan) < 0 ||
        check_etc(mount_plan, session->policy) < 0 ||
        restrict_programs(mount_plan, session->policy) < 0)
        return -1;
    if (!has_tools(session))
        return 0;
    tool_plans_add_shims(session, mount_plan_find(mount_plan, GUEST_PATH));
    return mount_plan_settle(mount_plan);
}

static int plan_boundary(struct session *session)
{
    const struct boundary *boundary = boundary_of(session->policy->boundary);
    struct boundary_plan plan = {
        .policy = session->policy,
        .state = session->request->state,
        .run = session->run,
        .identity = &session->identity,
        .workspace = session->workspace,
        .directory = session->directory,
        .home = session->home,
        .emulate = session->request->emulate,
        .has_tools = has_tools(session),
        .has_ssh_agent = lends_ssh_agent(session),
        .mount_plan = &session->mount_plan,
        .quota = &session->quota,
        .argv = &session->argv,
        .env = &session->env,
        .layers = session->layers = container_describe(),
    };

    for (char *const *word = session->request->argv; *word; word++)
        strv_add(plan.argv, *word);
    environment_build(session);
    json_object_set_new(plan.layers, "boundary", json_string(boundary_name(plan.policy->boundary)));
    bool failed =
        boundary->plan && (boundary->plan(&plan) < 0 || mount_plan_settle(plan.mount_plan) < 0);
    session->nests = plan.nests;
    session->broker = plan.broker;
    if (failed)
        return fail_context("boundary %s", boundary_name(plan.policy->boundary));
    /* Landlock grants files one by one, so it never grants one that is saved later. */
    return plan.broker || !session->workspace->masked.count ? 0 : whiteouts_plan(plan.mount_plan);
}

static void bar_later_grants(const struct session *session)
{
    struct policy *agent = policy_of_box(session->policy, 0);

    databases_bar_grants(&session->credentials.databases, agent);
    TOOL_PLANS_FOREACH (tool_plan, &session->tool_plans)
        databases_bar_grants(&tool_plan->credentials.databases, agent);
}

/* Behind the process boundary the copy lies in the run's folder, where a box can write nothing. */
static void plan_beside(struct session *session)
{
    if (inputs_are_writable(session->policy->inputs) && !session->broker)
        session->beside = beside_plan(&(struct beside_request){
            &session->mount_plan, session->request->state, session->run, session->home});
}

int plan_box(struct session *session)
{
    git_plan_helpers(session);
    /* What can be refused cheaply comes before the copy, which may take long. */
    if (identity_choose(&session->identity) < 0 || tool_plans_make(session) < 0 ||
        plan_grants(session, session->policy, &session->mount_plan, &session->workspace) < 0 ||
        plan_mounts(session) < 0 ||
        credentials_check_mounts(&session->credentials, &session->mount_plan) < 0 ||
        tool_plans_check(session) < 0)
        return -1;
    session->directory = choose_directory(session);
    find_sockets(session);
    bar_later_grants(session);
    if (plan_boundary(session) < 0)
        return -1;
    plan_beside(session);
    return 0;
}

int plan_tool(struct session *session)
{
    mount_plan_add(&session->mount_plan, NODE_FOLDER, NOWHERE_PATH, NULL);
    if (share_workspace(session) < 0 || plan_mounts(session) < 0)
        return -1;
    session->directory = choose_tools_directory(session);
    return plan_boundary(session);
}
