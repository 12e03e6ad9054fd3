#include "boundary/boundary.h"
#include "boundary/container/nesting.h"
#include "lib/base/text.h"

#include <sys/stat.h>

static int probe_container(const struct state *state __attribute__((unused)),
                           bool emulate __attribute__((unused)))
{
    return landlock_abi() < 0 ? -1 : 0; /* namespaces can be tested only by making them */
}

static int check_container(const struct policy *policy, bool has_tools __attribute__((unused)))
{
    if (policy->nested && policy->execute.count)
        return fail("`filesystem.execute` is enforced by Landlock, which `nested: true` turns off; "
                    "leave out one of the two");
    return 0;
}

static int plan_container(struct boundary_plan *plan)
{
    if (!plan->policy->nested)
        return 0;
    plan->is_nested = true;
    json_object_update_new(plan->layers, json_pack("{si sb}", "landlock", 0, "nested", true));
    return nesting_check_mounts(plan->mounts, plan->identity);
}

const struct boundary container_boundary = {
    .caps.has_namespaces = true,
    .probe = probe_container,
    .check = check_container,
    .plan = plan_container,
};

#define BOUNDARY_ADDRESS(name, NAME) &name##_boundary,

const struct boundary *boundary_of(enum boundary_kind boundary)
{
    static const struct boundary *const boundaries[] = {BOUNDARIES(BOUNDARY_ADDRESS)};

    return boundaries[boundary];
}

const struct boundary *boundary_named(const char *name)
{
    for (enum boundary_kind kind = 0; kind < BOUNDARY_COUNT; kind++)
        if (text_is(name, boundary_name(kind)))
            return boundary_of(kind);
    return NULL;
}

int boundary_make_plan(struct boundary_plan *plan)
{
    const struct boundary *boundary = boundary_of(plan->policy->boundary);
    const char *name = boundary_name(plan->policy->boundary);

    plan->layers = container_describe();
    json_object_set_new(plan->layers, "boundary", json_string(name));
    if (plan->policy->root)
        json_object_set_new(plan->layers, "root",
                            json_string(boundary->caps.has_launcher ? "real" : "mapped"));
    if (boundary->plan && (boundary->plan(plan) < 0 || mount_plan_settle(plan->mounts) < 0))
        return fail_context("boundary %s", name);
    return 0;
}

void boundary_plan_free(struct boundary_plan *plan)
{
    if (plan->data)
        boundary_of(plan->policy->boundary)->release(take(&plan->data));
    json_decref(take(&plan->layers));
    json_decref(take(&plan->guest));
    free(take(&plan->home));
}

int boundary_refuse(const struct refusal *refusals, size_t count)
{
    for (const struct refusal *refusal = refusals; refusal < refusals + count; refusal++)
        if (refusal->is_asked)
            return fail("%s; leave out `%s`, or use another boundary", refusal->reason,
                        refusal->key);
    return 0;
}

void boundary_add_own(struct mount_plan *mounts, const char *path, const char *source)
{
    struct stat status;

    mount_plan_add(mounts, MOUNT_OWN, path, source)->is_idmapped =
        stat(source, &status) == 0 && !(status.st_mode & S_IROTH);
}

static int check_box(const struct policy *box, bool has_tools, const struct state *state,
                     bool emulate)
{
    const struct boundary *boundary = boundary_of(box->boundary);

    if ((boundary->check && boundary->check(box, has_tools) < 0) ||
        (state && boundary->probe(state, emulate) < 0))
        return box->boundary ? fail_context("boundary %s", boundary_name(box->boundary)) : -1;
    if (setup_is_given(&box->setup) &&
        (!boundary->caps.has_namespaces || boundary->caps.runs != RUNS_PROGRAMS))
        return fail("boundary %s cannot run an image that `setup` builds; use container, gvisor or "
                    "microvm",
                    boundary_name(box->boundary));
    if (box->user && (!boundary->caps.has_namespaces || boundary->caps.runs != RUNS_PROGRAMS))
        return fail("boundary %s cannot give the box another `user`; use container, gvisor or "
                    "microvm",
                    boundary_name(box->boundary));
    if (box->root && !policy_has_image(box))
        return fail("`root` needs an image, because a box cannot install anything in the host's "
                    "system; add `--image` or `filesystem.image`");
    return 0;
}

int boundaries_check(const struct policy *policy, const struct state *state, bool emulate)
{
    FOREACH (tool, &policy->tools) {
        bool calls_others = false;

        FOREACH (other, &policy->tools)
            calls_others |= other != tool && strv_has(&other->callers, tool->name);
        if (tool->sandbox->user)
            return fail("tool %s: `user` holds for the whole run; set it at the top", tool->name);
        if (tool->sandbox->boundary == BOUNDARY_PROCESS)
            return fail("tool '%s': boundary process cannot be used for a tool, because a tool's "
                        "box shares mounts with its caller's; use another boundary",
                        tool->name);
        if (tool->sandbox->boundary == BOUNDARY_VM)
            return fail("tool '%s': boundary vm cannot run commands; use microvm", tool->name);
        if (tool->found && check_box(tool->sandbox, calls_others, state, emulate) < 0)
            return fail_context("tool '%s'", tool->name);
    }
    return check_box(policy, policy->tools.count, state, emulate);
}
