#include "supervisor/tools/plan.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/shim.h"
#include "policy/installed.h"
#include "supervisor/environment.h"
#include "supervisor/plan.h"
#include "supervisor/secrets/source.h"

#include <sys/stat.h>

static int check_shared(const struct session *session, const struct credentials_held *held)
{
    char *const *argv = session->request->argv;

    if (credentials_check_unshared(held, session->policy, &session->credentials, argv) < 0)
        return -1;
    TOOL_PLANS_FOREACH (tool_plan, &session->tool_plans)
        if (credentials_check_unshared(held, tool_plan->tool->sandbox, &tool_plan->credentials,
                                       argv) < 0)
            return fail_context("in the box of '%s'", tool_plan->tool->name);
    return 0;
}

static int read_databases(const struct session *session, struct credentials_held *held,
                          const struct policy *box)
{
    return databases_read(&held->databases, box, session->policy, session->request->workspace);
}

int tool_plans_read_secrets(struct session *session)
{
    const struct tools *tools = &session->policy->tools;

    if (read_databases(session, &session->credentials, session->policy) < 0)
        return -1;
    session->tool_plans =
        (struct tool_plans){xalloc(tools->count * sizeof(struct tool_plan)), tools->count};
    for (size_t i = 0; i < tools->count; i++)
        session->tool_plans.items[i].tool = &tools->items[i];
    TOOL_PLANS_FOREACH (tool_plan, &session->tool_plans)
        if (tool_plan->tool->found &&
            (credentials_read(&tool_plan->credentials, tool_plan->tool->sandbox) < 0 ||
             read_databases(session, &tool_plan->credentials, tool_plan->tool->sandbox) < 0))
            return fail_context("tool '%s'", tool_plan->tool->name);
    TOOL_PLANS_FOREACH (tool_plan, &session->tool_plans)
        if (check_shared(session, &tool_plan->credentials) < 0)
            return fail_context("tool '%s'", tool_plan->tool->name);
    return check_shared(session, &session->credentials);
}

/* A link is covered itself, so the other names of a program like busybox stay as they are. */
static void find_places(struct tool_plan *tool_plan)
{
    const struct tool *tool = tool_plan->tool;
    AUTO_STRV struct strv folders = {0};
    AUTO_FREE char *real = realpath(tool->found, NULL);
    struct stat status;

    strv_split(&folders, tool_plan->search_path, ":");
    strv_split(&folders, SYSTEM_PATH, ":");
    if (real && !tool->program)
        strv_take(&folders, path_parent(real));
    STRV_FOREACH (program, &tool->sandbox->executables) /* git calls itself in its own folder */
        if (text_is(path_name(program), tool->name))
            strv_take(&folders, path_parent(program));
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *named = path_join(folder, tool->name);
        AUTO_FREE char *holder =
            stat(named, &status) == 0 && S_ISREG(status.st_mode) ? realpath(folder, NULL) : NULL;
        AUTO_FREE char *place = holder ? path_join(holder, tool->name) : NULL;

        if (place && !path_within_any(place, &tool->sandbox->foreign))
            strv_add_once(&tool_plan->places, place);
    }
}

static int plan_one(const struct session *session, struct tool_plan *tool_plan)
{
    const struct tool *tool = tool_plan->tool;
    struct quota quota = session->quota;

    if (tool->program && !tool->found)
        return fail("%s is not a program that can be run; it must exist, and be executable",
                    tool->program);
    if (!tool->found) {
        say("the tool '%s' is not on your PATH, so this run does without it", tool->name);
        return 0;
    }
    tool_plan->search_path = installed_search_path(&tool->sandbox->foreign);
    find_places(tool_plan);
    if (quota_narrow(&quota, &tool->sandbox->limits) < 0 || gateway_check(tool->sandbox) < 0)
        return -1;
    return plan_grants(session, tool->sandbox, &tool_plan->mount_plan, &tool_plan->workspace);
}

int tool_plans_make(struct session *session)
{
    TOOL_PLANS_FOREACH (tool_plan, &session->tool_plans)
        if (plan_one(session, tool_plan) < 0)
            return fail_context("tool '%s'", tool_plan->tool->name);
    return session->tool_plans.count ? gateway_open_tally(&session->gateway) : 0;
}

/* A tool's writes count as the agent's, which may choose its arguments. */
static int check_reach(const struct session *session, const struct secret_source *source)
{
    AUTO_STRV struct strv paths = {0};

    source_paths(source, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_FREE char *real = realpath(path, NULL);

        if (path_within_any(real ?: path, &session->policy->exposed))
            return fail("a box could change %s; move that out of its reach", path);
    }
    return source_check_reach(source, &session->mount_plan);
}

static int check_refreshed(const struct session *session, const struct policy *policy)
{
    SECRETS_FOREACH (secret, &policy->secrets)
        if (secret->refresh_s > 0 && check_reach(session, &secret->from) < 0)
            return fail_context("secret '%s' is refreshed", secret->name);
    return 0;
}

int tool_plans_check(const struct session *session)
{
    if (!session->tool_plans.count)
        return 0;
    if (check_reach(session, &session->policy->approver) < 0)
        return fail_context("approvals.command");
    TOOL_PLANS_FOREACH (tool_plan, &session->tool_plans)
        if (check_reach(session, &(struct secret_source){.file = tool_plan->tool->found}) < 0 ||
            check_refreshed(session, tool_plan->tool->sandbox) < 0)
            return fail_context("tool '%s'", tool_plan->tool->name);
    return check_refreshed(session, session->policy);
}

/* Neither in the workspace nor in a kept home may the making of a mount point leave a file. */
static bool can_cover(const struct mount_plan *mount_plan, const char *place)
{
    const struct mount *node = mount_plan_find(mount_plan, place);

    return !node || node->kind == NODE_SCRATCH || node->kind == NODE_SYSTEM || !node->writable;
}

static void add_program(struct mount_plan *mount_plan, const char *path, const char *source,
                        bool lent)
{
    struct mount *node = mount_plan_add(mount_plan, NODE_PROGRAM, path, source);

    node->asked = true;
    node->lent = lent;
    if (mount_plan->programs.count)
        strv_add(&mount_plan->programs, path);
}

void tool_plans_add_shims(struct session *session, const struct mount *guest)
{
    const struct tool_plans *tool_plans = &(session->outer ?: session)->tool_plans;
    struct mount_plan *mount_plan = &session->mount_plan;
    AUTO_FREE char *source = xstrdup(guest->source);
    AUTO_STRV struct strv places = {0};
    bool lent = guest->lent;

    TOOL_PLANS_FOREACH (tool_plan, tool_plans) {
        if (!tool_plan->tool->found || tool_plan == session->tool_plan)
            continue;
        strv_take(&places, path_join(TOOLS_PATH, tool_plan->tool->name));
        STRV_FOREACH (place, &tool_plan->places)
            if (can_cover(mount_plan, place) &&
                !(session->tool_plan && strv_has(&session->tool_plan->places, place)))
                strv_add_once(&places, place);
    }
    STRV_FOREACH (place, &places)
        add_program(mount_plan, place, source, lent);
    TOOL_PLANS_FOREACH (tool_plan, tool_plans) {
        const struct tool *tool = tool_plan->tool;
        bool is_wanted = session->tool_plan ? tool_plan == session->tool_plan && tool->program
                                            : tool->boxed.count > 0;
        AUTO_FREE char *real = is_wanted && tool->found ? realpath(tool->found, NULL) : NULL;
        AUTO_FREE char *path =
            path_join(session->tool_plan ? PROGRAMS_PATH : UNBOXED_PATH, tool->name);

        if (real)
            add_program(mount_plan, path, real, !path_within(real, "/usr"));
    }
}

void tool_plans_free(struct tool_plans *tool_plans)
{
    TOOL_PLANS_FOREACH (tool_plan, tool_plans) {
        credentials_free(&tool_plan->credentials);
        mount_plan_free(&tool_plan->mount_plan);
        workspace_free(&tool_plan->workspace);
        free(tool_plan->search_path);
        strv_free(&tool_plan->places);
    }
    free(tool_plans->items);
}
