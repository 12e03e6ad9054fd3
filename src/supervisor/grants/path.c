/*
 * At the start, a grant that holds something else is threaded with masks and pins. A late one is a
 * single mount, so it must lie clear of all that the box has, and of all that it must not have.
 */
#include "supervisor/grants/path.h"

#include "boundary/boundary.h"
#include "boundary/container/live_change.h"
#include "box/paths.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "policy/types.h"
#include "supervisor/secrets/source.h"
#include "workspace/hide.h"

#include <sys/stat.h>

#define AT_THE_START "; give it at the start of a run"

static bool overlap(const char *one, const char *other)
{
    return path_within(one, other) || path_within(other, one);
}

/* As for a policy's path, with a mount plan that has only its one mount. */
static int plan(const struct session *session, const char *path, bool writable,
                struct mount_plan *mount_plan)
{
    const struct session_request *request = session->request;
    AUTO_STRV struct strv granted = {0}, named = {0};
    SCOPED(mount_plan_free) struct mount_plan with_links = {0};
    struct policy policy = {.inputs = session->policy->inputs, .exposed = session->policy->exposed};

    strv_add(&named, path);
    *(writable ? &policy.write : &policy.read) = named;
    if (grants_add(&with_links, &policy,
                   &(struct grant_bounds){request->workspace, request->state->path,
                                          policy.inputs != INPUTS_NONE},
                   &granted) < 0)
        return -1;
    if (granted.count != 1)
        return fail("%s holds the workspace" AT_THE_START, path);

    const struct mount *last = &with_links.nodes[with_links.count - 1];
    struct mount *node = mount_plan_add(mount_plan, NODE_GRANT, last->path, NULL);
    node->writable = writable;
    node->lent = last->lent;
    return last->socket ? fail("%s is a socket" AT_THE_START, path) : 0;
}

static bool box_can_write(const struct session *session, const char *path)
{
    for (size_t i = 0; i < session->grants.count; i++)
        if (text_is(session->grants.items[i].kind, "write") &&
            path_within(path, session->grants.items[i].what))
            return true;
    return mount_plan_writes(&session->mount_plan, path);
}

static int check_links(const struct session *session, const char *path)
{
    SCOPED(mount_plan_free) struct mount_plan unused = {0};
    AUTO_STRV struct strv links = {0};

    free(grants_follow(&unused, path, &links));
    STRV_FOREACH (link, &links)
        if (box_can_write(session, link))
            return fail("the box may have made the link %s; name its target yourself", link);
    return 0;
}

static int check_place(const struct session *session, const char *path, bool writable)
{
    const struct mount_plan *mount_plan = &session->mount_plan;
    const struct mount *holder = mount_plan_find(mount_plan, path);
    bool in_scratch =
        holder && (holder->kind == NODE_SCRATCH || (holder->kind == NODE_OWN && holder->writable));

    if (holder && !in_scratch)
        return fail("%s lies within %s, which is settled for this box" AT_THE_START, path,
                    holder->path);
    for (size_t i = 0; i < mount_plan->count; i++)
        if (path_within(mount_plan->nodes[i].path, path))
            return fail("the box has its own %s there; name something within %s",
                        mount_plan->nodes[i].path, path);
    for (size_t i = 0; i < session->grants.count; i++) {
        const char *other = session->grants.items[i].what;

        if (*other == '/' && !text_is(other, path) && overlap(other, path))
            return fail("%s overlaps the grant of %s; revoke that first", path, other);
    }
    /* Landlock's rules are fixed, and allow writing only beneath scratch space. */
    if (writable && !in_scratch)
        return fail("a running box can get a path to write only beneath the home, /tmp or "
                    "/var/tmp" AT_THE_START);
    /* The filter against set-user-ID files is loaded only for a box that could always write. */
    if (writable && session->identity.from_root && !mount_plan_writes_host(mount_plan))
        return fail("root's box can get a path to write only if it started with one");
    return 0;
}

static int check_contents(const struct session *session, const char *path, bool writable)
{
    const struct policy *policy = session->policy;
    AUTO_HIDE struct hide hide = {0};
    AUTO_STRV struct strv guarded = {0};

    STRV_FOREACH (pattern, &policy->hide)
        hide_add(&hide, pattern, session->request->workspace);
    if (hide_reaches(&hide, path))
        return fail("`hide` reaches into %s" AT_THE_START, path);
    BOXES_FOREACH (box, policy)
        SECRETS_FOREACH (secret, &box->secrets)
            if (writable || secret->from.file)
                source_paths(&secret->from, &guarded);
    if (writable)
        source_paths(&policy->approver, &guarded);
    STRV_FOREACH (file, &guarded) {
        AUTO_FREE char *real = realpath(file, NULL);

        if (path_within(file, path) || (real && path_within(real, path)))
            return fail("%s holds the source of a secret, or the approver", path);
    }
    return 0;
}

/* The agent could choose what a tool runs, or the settings that it obeys. */
static int check_tools(const struct session *session, const char *path)
{
    TOOLS_FOREACH (tool, &session->policy->tools) {
        AUTO_STRV struct strv used = {0};

        strv_split(&used, getenv("PATH") ?: "", ":");
        strv_add(&used, tool->found ?: "");
        STRV_FOREACH (granted, &tool->sandbox->read)
            strv_add(&used, granted);
        STRV_FOREACH (named, &used) {
            AUTO_FREE char *real = *named == '/' ? realpath(named, NULL) : NULL;

            if (real && (overlap(real, path) || overlap(named, path)))
                return fail("the tool '%s' may read or run what is in %s" AT_THE_START, tool->name,
                            path);
        }
    }
    return 0;
}

char *path_grant_check(const struct session *session, const char *path, bool writable)
{
    AUTO_FREE char *expanded = expand_home(path, user_home());
    AUTO_FREE char *whole = expanded ? path_absolute(session->request->workspace, expanded) : NULL;
    SCOPED(mount_plan_free) struct mount_plan mount_plan = {0};
    const char *obstacle = caps_of(session->policy)->no_late_paths;

    if (obstacle) {
        (void)fail("%s" AT_THE_START, obstacle);
        return NULL;
    }
    if (!whole || check_links(session, whole) < 0 ||
        plan(session, whole, writable, &mount_plan) < 0 ||
        check_place(session, mount_plan.nodes->path, writable) < 0 ||
        check_contents(session, mount_plan.nodes->path, writable) < 0 ||
        (writable && check_tools(session, mount_plan.nodes->path) < 0))
        return NULL;
    return xstrdup(mount_plan.nodes->path);
}

/* Its mount point must not pass for something that the box made. */
static void note_placed(const struct session *session, const char *path)
{
    struct message message = {.type = WATCHDOG_PLACED};

    if (!session->beside)
        return;
    strv_add(&session->beside->placed, path);
    snprintf(message.text, sizeof message.text, "%s", path);
    channel_send(session->watchdog.channel, &message, NULL, 0);
}

int path_grant_mount(const struct session *session, const char *path, bool writable)
{
    SCOPED(mount_plan_free) struct mount_plan mount_plan = {0};

    if (plan(session, path, writable, &mount_plan) < 0)
        return -1;
    if (!text_is(mount_plan.nodes->path, path))
        return fail("%s has become a link", path);
    note_placed(session, path);
    return live_mount(&session->container, &session->identity, &mount_plan,
                      mount_plan_find(&session->mount_plan, path));
}
