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
    KITS_FOREACH (kit, &session->kits)
        if (credentials_check_unshared(held, kit->tool->sandbox, &kit->credentials, argv) < 0)
            return fail_context("in the box of '%s'", kit->tool->name);
    return 0;
}

static int read_databases(const struct session *session, struct credentials_held *held,
                          const struct policy *box)
{
    return databases_read(&held->databases, box, session->policy, session->request->workspace);
}

int kits_read_secrets(struct session *session)
{
    const struct tools *tools = &session->policy->tools;

    if (read_databases(session, &session->credentials, session->policy) < 0)
        return -1;
    session->kits = (struct kits){xalloc(tools->count * sizeof(struct kit)), tools->count};
    for (size_t i = 0; i < tools->count; i++)
        session->kits.items[i].tool = &tools->items[i];
    KITS_FOREACH (kit, &session->kits)
        if (kit->tool->found &&
            (credentials_read(&kit->credentials, kit->tool->sandbox) < 0 ||
             read_databases(session, &kit->credentials, kit->tool->sandbox) < 0))
            return fail_context("tool '%s'", kit->tool->name);
    KITS_FOREACH (kit, &session->kits)
        if (check_shared(session, &kit->credentials) < 0)
            return fail_context("tool '%s'", kit->tool->name);
    return check_shared(session, &session->credentials);
}

/* A link is covered itself, so the other names of a program like busybox stay as they are. */
static void find_places(struct kit *kit)
{
    const struct tool *tool = kit->tool;
    AUTO_STRV struct strv folders = {0};
    AUTO_FREE char *real = realpath(tool->found, NULL);
    struct stat status;

    strv_split(&folders, kit->search_path, ":");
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
            strv_add_once(&kit->places, place);
    }
}

static int plan_kit(const struct session *session, struct kit *kit)
{
    const struct tool *tool = kit->tool;
    struct quota quota = session->quota;

    if (tool->program && !tool->found)
        return fail("%s is not a program that can be run; it must exist, and be executable",
                    tool->program);
    if (!tool->found) {
        say("the tool '%s' is not on your PATH, so this run does without it", tool->name);
        return 0;
    }
    kit->search_path = installed_search_path(&tool->sandbox->foreign);
    find_places(kit);
    if (quota_narrow(&quota, &tool->sandbox->limits) < 0 || gateway_check(tool->sandbox) < 0)
        return -1;
    return plan_grants(session, tool->sandbox, &kit->view, &kit->workspace);
}

int kits_plan(struct session *session)
{
    KITS_FOREACH (kit, &session->kits)
        if (plan_kit(session, kit) < 0)
            return fail_context("tool '%s'", kit->tool->name);
    return session->kits.count ? gateway_open_tally(&session->gateway) : 0;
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
    return source_check_reach(source, &session->view);
}

static int check_refreshed(const struct session *session, const struct policy *policy)
{
    SECRETS_FOREACH (secret, &policy->secrets)
        if (secret->refresh_s > 0 && check_reach(session, &secret->from) < 0)
            return fail_context("secret '%s' is refreshed", secret->name);
    return 0;
}

int kits_check(const struct session *session)
{
    if (!session->kits.count)
        return 0;
    if (check_reach(session, &session->policy->approver) < 0)
        return fail_context("approvals.command");
    KITS_FOREACH (kit, &session->kits)
        if (check_reach(session, &(struct secret_source){.file = kit->tool->found}) < 0 ||
            check_refreshed(session, kit->tool->sandbox) < 0)
            return fail_context("tool '%s'", kit->tool->name);
    return check_refreshed(session, session->policy);
}

/* Neither in the workspace nor in a kept home may the making of a mount point leave a file. */
static bool can_cover(const struct view *view, const char *place)
{
    const struct node *node = view_find(view, place);

    return !node || node->kind == NODE_SCRATCH || node->kind == NODE_SYSTEM || !node->writable;
}

static void add_program(struct view *view, const char *path, const char *source, bool lent)
{
    struct node *node = view_add(view, NODE_PROGRAM, path, source);

    node->asked = true;
    node->lent = lent;
    if (view->programs.count)
        strv_add(&view->programs, path);
}

void kits_add_stand_ins(struct session *session, const struct node *guest)
{
    const struct kits *kits = &(session->outer ?: session)->kits;
    struct view *view = &session->view;
    AUTO_FREE char *source = xstrdup(guest->source);
    AUTO_STRV struct strv places = {0};
    bool lent = guest->lent;

    KITS_FOREACH (kit, kits) {
        if (!kit->tool->found || kit == session->kit)
            continue;
        strv_take(&places, path_join(TOOLS_PATH, kit->tool->name));
        STRV_FOREACH (place, &kit->places)
            if (can_cover(view, place) && !(session->kit && strv_has(&session->kit->places, place)))
                strv_add_once(&places, place);
    }
    STRV_FOREACH (place, &places)
        add_program(view, place, source, lent);
    KITS_FOREACH (kit, kits) {
        const struct tool *tool = kit->tool;
        bool is_wanted =
            session->kit ? kit == session->kit && tool->program : tool->boxed.count > 0;
        AUTO_FREE char *real = is_wanted && tool->found ? realpath(tool->found, NULL) : NULL;
        AUTO_FREE char *path = path_join(session->kit ? PROGRAMS_PATH : UNBOXED_PATH, tool->name);

        if (real)
            add_program(view, path, real, !path_within(real, "/usr"));
    }
}

void kits_free(struct kits *kits)
{
    KITS_FOREACH (kit, kits) {
        credentials_free(&kit->credentials);
        view_free(&kit->view);
        workspace_free(&kit->workspace);
        free(kit->search_path);
        strv_free(&kit->places);
    }
    free(kits->items);
}
