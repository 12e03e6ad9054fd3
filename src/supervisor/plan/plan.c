#include "supervisor/plan/plan.h"

#include "boundary/container/whiteouts.h"
#include "dotfiles/dotfiles.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "state/saved.h"
#include "supervisor/network/data.h"
#include "supervisor/network/gateway_config.h"
#include "supervisor/plan/environment.h"
#include "supervisor/plan/git.h"
#include "supervisor/plan/image_home.h"
#include "supervisor/plan/mounts.h"
#include "supervisor/plan/saved.h"
#include "supervisor/plan/secrets.h"
#include "supervisor/plan/tools.h"
#include "supervisor/secrets/logins.h"

void plans_open(struct run_context *context)
{
    const struct tools *tools = &context->policy->tools;

    context->boxes = xalloc((1 + tools->count) * sizeof *context->boxes);
    PLANS_FOREACH (plan, context) {
        size_t number = (size_t)(plan - context->boxes);

        *plan = (struct box_plan){context, policy_of_box(context->policy, number),
                                  .trust = TRUST_CLOSED};
        if (!number)
            continue;
        plan->tool = xalloc(sizeof *plan->tool);
        plan->tool->tool = &tools->items[number - 1];
    }
}

void plans_free(struct run_context *context)
{
    PLANS_FOREACH (plan, context) {
        tool_plan_free(plan->tool);
        credentials_free(&plan->credentials);
        workspace_free(&plan->workspace);
        mount_plan_free(&plan->mounts);
        cgroup_free(&plan->limits.cgroup);
        listeners_free(&plan->listeners);
        trust_free(&plan->trust);
        json_decref(plan->merges);
        free(plan->image_directory);
        home_stubs_close(&plan->stubs);
        file_copies_free(&plan->copies);
        caches_free(&plan->caches);
        beside_free(&plan->beside);
        strv_free(&plan->argv);
        strv_free(&plan->env);
        boundary_plan_free(&plan->boundary);
    }
    FOREACH (credentials, &context->withheld)
        credentials_free(credentials);
    free(take(&context->withheld.items));
    free(take(&context->boxes));
}

static int plan_network(struct box_plan *plan)
{
    const struct run_context *context = plan->context;
    const struct policy *policy = plan->policy;
    bool has_network = policy_has_network(policy);

    /* With no network of its own, a box has its connections handed over by its boundary. */
    if (caps_of(policy)->has_namespaces &&
        (listeners_plan(&plan->listeners, &policy->rules.allow, has_network) < 0 ||
         (policy->data.count && data_plan(&plan->listeners) < 0)))
        return -1;
    if ((!plan->tool && gateway_check(policy) < 0) ||
        logins_check(context->state, &policy->logins) < 0)
        return -1;
    return has_network ? trust_plan(&plan->trust, &policy->roots, context->state, context->run,
                                    &plan->mounts)
                       : 0;
}

static int plan_files(struct box_plan *plan)
{
    if (mounts_add_own(plan) < 0 || plan_network(plan) < 0 ||
        mounts_finish(&plan->mounts, plan->policy) < 0 || caches_plan(plan) < 0 ||
        home_stubs_open(&plan->stubs, plan->workspace->home, plan->boundary.home) < 0)
        return -1;
    return plan->context->policy->tools.count
               ? tools_add_shims(plan->context, plan->tool, &plan->mounts)
               : 0;
}

static int plan_copies(struct box_plan *plan)
{
    const struct run_context *context = plan->context;
    const struct boundary_caps *caps = caps_of(plan->policy);

    if (!caps->has_namespaces || caps->runs != RUNS_PROGRAMS)
        return 0;
    return file_copies_plan(
        &plan->copies, (struct file_copies_request){
                           plan->policy, context->state, context->run, &plan->stubs, &plan->mounts,
                           context->identity.host_uid, context->identity.host_gid});
}

static int plan_dotfiles(struct box_plan *plan)
{
    const struct run_context *context = plan->context;
    const struct boundary_caps *caps = caps_of(plan->policy);
    struct known_secrets brokered = secrets_list(context);
    AUTO_FREE void *listed = brokered.items;
    AUTO_FREE char *users_home = path_absolute("/", user_home());
    struct dotfiles_request request = {
        .policy = plan->policy,
        .state = context->state,
        .run = context->run,
        .brokered = &brokered,
        .mounts = &plan->mounts,
        .env = &plan->env,
        .users_home = users_home,
        .home = plan->boundary.home,
        .kept_home = plan->workspace->home,
        .can_mount = caps->has_namespaces && caps->runs == RUNS_PROGRAMS,
        .values = {context->workspace, plan->boundary.directory, plan->policy->inputs,
                   !caps->no_late_paths},
    };

    return dotfiles_plan(&request, &plan->merges);
}

/* Last, since a boundary may change all that has been planned. */
static int plan_boundary(struct box_plan *plan)
{
    const struct run_context *context = plan->context;
    const struct lasting_box *lasting = plan->tool ? NULL : context->lasting;
    struct boundary_plan *boundary = &plan->boundary;

    *boundary = (struct boundary_plan){
        .policy = plan->policy,
        .state = context->state,
        .run = context->run,
        .identity = &context->identity,
        .workspace = plan->workspace,
        .directory = mounts_choose_directory(plan),
        .home = boundary->home,
        .emulate = context->emulate,
        .has_tools = context->policy->tools.count,
        .has_ssh_agent = tool_gets_ssh_agent(plan->tool),
        .saved_guest = json_object_get(lasting ? lasting->saved : NULL, "guest"),
        .has_saved_memory = lasting && saved_has_memory(lasting->fd),
        .mounts = &plan->mounts,
        .limits = &plan->limits,
        .argv = &plan->argv,
        .env = &plan->env,
    };
    for (char *const *word = plan->invocation.argv; *word; word++)
        strv_add(&plan->argv, *word);
    environment_build(plan);
    if (plan_dotfiles(plan) < 0 || image_home_plan(plan) < 0 || boundary_make_plan(boundary) < 0 ||
        (boundary->is_nested && mounts_cover_sockets(&plan->mounts) < 0))
        return -1;
    /* Without mounts, Landlock grants files one by one, and so never one that is saved later. */
    return caps_of(plan->policy)->has_namespaces && plan->workspace->masked.count
               ? whiteouts_plan(&plan->mounts)
               : 0;
}

static int begin_tool_plans(struct run_context *context)
{
    PLANS_FOREACH (plan, context) {
        struct limit_set limits = context->boxes->limits;
        int found = plan->tool ? tool_plan_find(plan->tool) : 0;

        if (found < 0 ||
            (found && (limit_set_narrow(&limits, &plan->policy->limits) < 0 ||
                       gateway_check(plan->policy) < 0 || mounts_add_granted(plan, NULL) < 0)))
            return fail_for_tool(plan->tool);
    }
    return context->policy->tools.count ? gateway_counters_open(&context->counters) : 0;
}

static int choose_user(const struct policy *policy, struct identity *identity)
{
    if (identity_choose(identity) < 0)
        return -1;
    if (policy->user)
        snprintf(identity->name, sizeof identity->name, "%s", policy->user);
    return 0;
}

int plan_run(struct run_context *context, const struct run *from)
{
    struct box_plan *agent = context->boxes;

    if (context->lasting && json_is_true(json_object_get(context->lasting->saved, "untrusted")) &&
        gateway_counters_mark_untrusted(&context->counters) < 0)
        return -1;
    git_plan_helpers(context);
    /* What can be refused cheaply comes before the workspace's copy, which may take long. */
    if (choose_user(context->policy, &context->identity) < 0 || begin_tool_plans(context) < 0 ||
        mounts_add_granted(agent, from) < 0 ||
        (context->add_mounts && context->add_mounts(context->mounts_context, &agent->mounts) < 0) ||
        plan_files(agent) < 0 || secrets_check_sources(context) < 0)
        return -1;
    secrets_hide_from_grants(context);
    if (plan_copies(agent) < 0 || plan_boundary(agent) < 0 ||
        saved_check_places(context->lasting, &agent->mounts, agent->boundary.home) < 0)
        return -1;
    /* Without mounts the copy is in the run's folder, where a box can write nothing beside it. */
    if (inputs_are_writable(context->policy->inputs) && caps_of(context->policy)->has_namespaces)
        agent->beside = beside_plan(&(struct beside_request){&agent->mounts, context->state,
                                                             context->run, agent->boundary.home});
    return 0;
}

int plan_call(struct box_plan *plan, const struct container *agent)
{
    plan->limits = plan->context->boxes->limits;
    mount_plan_add(&plan->mounts, MOUNT_FOLDER, NOWHERE_PATH, NULL);
    return limit_set_narrow(&plan->limits, &plan->policy->limits) < 0 ||
                   mounts_share_workspace(plan, agent) < 0 || plan_files(plan) < 0
               ? -1
               : plan_boundary(plan);
}
