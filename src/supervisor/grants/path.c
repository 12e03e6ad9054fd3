/*
 * At the start of a run, a granted folder can have masks and other mounts inside it. A later grant
 * is a single mount, so it must not overlap anything that the box has, or anything that it must not
 * have.
 */
#include "supervisor/grants/path.h"

#include "boundary/boundary.h"
#include "box/paths.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "policy/types.h"
#include "supervisor/secrets/source.h"
#include "workspace/hide.h"

#include <sys/stat.h>

#define AT_THE_START "; grant it at the start of a run"

static bool overlap(const char *one, const char *other)
{
    return path_within(one, other) || path_within(other, one);
}

int path_grant_plan(const struct run_context *context, const char *path, bool writable,
                    struct mount_plan *mounts)
{
    AUTO_STRV struct strv granted = {0}, named = {0};
    SCOPED(mount_plan_free) struct mount_plan with_links = {0};
    struct policy policy = {.inputs = context->policy->inputs, .exposed = context->policy->exposed};

    strv_add(&named, path);
    *(writable ? &policy.write : &policy.read) = named;
    if (paths_add(&with_links, &policy,
                  &(struct path_context){context->workspace, context->state->path,
                                         policy.inputs != INPUTS_NONE},
                  &granted) < 0)
        return -1;
    if (granted.count != 1)
        return fail("%s contains the workspace" AT_THE_START, path);

    const struct mount *last = &with_links.items[with_links.count - 1];
    struct mount *mount = mount_plan_add(mounts, MOUNT_GRANT, last->path, NULL);
    mount->writable = writable;
    mount->is_idmapped = last->is_idmapped;
    return last->socket ? fail("%s is a socket" AT_THE_START, path) : 0;
}

static bool box_can_write(const struct run_context *context, const struct grants *grants,
                          const char *path)
{
    for (size_t i = 0; i < grants->count; i++)
        if (grants->items[i].access.kind == ACCESS_WRITE &&
            path_within(path, grants->items[i].access.target))
            return true;
    return mount_plan_writes(&context->boxes->mounts, path);
}

static int check_links(const struct run_context *context, const struct grants *grants,
                       const char *path)
{
    SCOPED(mount_plan_free) struct mount_plan unused = {0};
    AUTO_STRV struct strv links = {0};

    free(paths_resolve(&unused, path, &links));
    STRV_FOREACH (link, &links)
        if (box_can_write(context, grants, link))
            return fail("the box may have made the link %s; name its target yourself", link);
    return 0;
}

static int check_place(const struct run_context *context, const struct grants *grants,
                       const char *path, bool writable)
{
    const struct mount_plan *mounts = &context->boxes->mounts;
    const struct mount *above = mount_plan_find(mounts, path);
    bool in_scratch =
        above && (above->kind == MOUNT_SCRATCH || (above->kind == MOUNT_OWN && above->writable));

    if (above && !in_scratch)
        return fail(
            "%s is inside %s, whose access cannot be changed while the box runs" AT_THE_START, path,
            above->path);
    for (size_t i = 0; i < mounts->count; i++)
        if (path_within(mounts->items[i].path, path))
            return fail("the box already has its own %s there; name a path inside %s",
                        mounts->items[i].path, path);
    for (size_t i = 0; i < grants->count; i++) {
        const char *other = grants->items[i].access.target;

        if (*other == '/' && !text_is(other, path) && overlap(other, path))
            return fail("%s overlaps the grant of %s; revoke that first", path, other);
    }
    /* Landlock's rules are fixed, and allow writing only beneath scratch space. */
    if (writable && !in_scratch)
        return fail("a running box can be granted write access only inside the home folder, /tmp "
                    "or /var/tmp" AT_THE_START);
    /* The filter against set-user-ID files is loaded only for a box that could always write. */
    if (writable && context->identity.from_root && !mount_plan_writes_host(mounts))
        return fail("a box run by root can be granted write access only if it started with a "
                    "writable path");
    return 0;
}

static int check_contents(const struct run_context *context, const char *path, bool writable)
{
    const struct policy *policy = context->policy;
    AUTO_HIDE struct hide hide = {0};
    AUTO_STRV struct strv protected = {0};

    STRV_FOREACH (pattern, &policy->hide)
        hide_add(&hide, pattern, context->workspace);
    if (hide_may_match_beneath(&hide, path))
        return fail("a `hide` pattern applies inside %s" AT_THE_START, path);
    BOXES_FOREACH (box, policy)
        FOREACH (secret, &box->secrets)
            if (writable || secret->from.file)
                source_paths(&secret->from, &protected);
    if (writable)
        source_paths(&policy->approver, &protected);
    STRV_FOREACH (file, &protected) {
        AUTO_FREE char *real = realpath(file, NULL);

        if (path_within(file, path) || (real && path_within(real, path)))
            return fail("%s contains the source of a secret, or the approver program", path);
    }
    return 0;
}

/* The agent could choose what a tool runs, or the settings that it obeys. */
static int check_tools(const struct run_context *context, const char *path)
{
    FOREACH (tool, &context->policy->tools) {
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

char *path_grant_check(const struct run_context *context, const struct grants *grants,
                       const char *path, bool writable)
{
    AUTO_FREE char *expanded = expand_home(path, user_home());
    AUTO_FREE char *whole = expanded ? path_absolute(context->workspace, expanded) : NULL;
    SCOPED(mount_plan_free) struct mount_plan mounts = {0};
    const char *obstacle = caps_of(context->policy)->no_late_paths;

    if (obstacle) {
        (void)fail("%s" AT_THE_START, obstacle);
        return NULL;
    }
    if (!whole || check_links(context, grants, whole) < 0 ||
        path_grant_plan(context, whole, writable, &mounts) < 0 ||
        check_place(context, grants, mounts.items->path, writable) < 0 ||
        check_contents(context, mounts.items->path, writable) < 0 ||
        (writable && check_tools(context, mounts.items->path) < 0))
        return NULL;
    return xstrdup(mounts.items->path);
}
