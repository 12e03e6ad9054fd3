#include "boundary/boundary.h"

#include <sys/stat.h>

static int probe_container(const struct state *state __attribute__((unused)),
                           bool emulate __attribute__((unused)))
{
    return landlock_abi() < 0 ? -1 : 0; /* only to try tells whether namespaces are to be had */
}

const struct wall container_wall = {probe_container};

const struct wall *wall_of(enum boundary boundary)
{
    static const struct wall *const walls[] = {
        [BOUNDARY_CONTAINER] = &container_wall, [BOUNDARY_PROCESS] = &process_wall,
        [BOUNDARY_GVISOR] = &gvisor_wall,       [BOUNDARY_MICROVM] = &microvm_wall,
        [BOUNDARY_WASM] = &wasm_wall,           [BOUNDARY_VM] = &vm_wall,
    };

    return walls[boundary];
}

int wall_refuse(const struct refusal *refusals, size_t count)
{
    for (const struct refusal *refusal = refusals; refusal < refusals + count; refusal++)
        if (refusal->is_asked)
            return fail("%s; leave out `%s`, or use another boundary", refusal->reason,
                        refusal->key);
    return 0;
}

void wall_add_own(struct view *view, const char *path, const char *source)
{
    struct stat status;

    view_add(view, NODE_OWN, path, source)->lent =
        stat(source, &status) == 0 && !(status.st_mode & S_IROTH);
}

static int admit(const struct policy *box, bool has_tools, const struct state *state, bool emulate)
{
    const struct wall *wall = wall_of(box->boundary);

    if ((wall->check && wall->check(box, has_tools) < 0) ||
        (state && wall->probe(state, emulate) < 0))
        return box->boundary ? fail_context("boundary %s", boundary_name(box->boundary)) : -1;
    return 0;
}

int walls_admit(const struct policy *policy, const struct state *state, bool emulate)
{
    TOOLS_FOREACH (tool, &policy->tools) {
        bool calls_others = false;

        TOOLS_FOREACH (other, &policy->tools)
            calls_others |= other != tool && strv_has(&other->callers, tool->name);
        if (tool->sandbox->boundary == BOUNDARY_PROCESS)
            return fail("tool '%s': boundary process cannot be a tool's, whose box shares mounts "
                        "with its caller's; use another",
                        tool->name);
        if (tool->sandbox->boundary == BOUNDARY_VM)
            return fail("tool '%s': boundary vm runs no command; use microvm", tool->name);
        if (tool->found && admit(tool->sandbox, calls_others, state, emulate) < 0)
            return fail_context("tool '%s'", tool->name);
    }
    return admit(policy, policy->tools.count, state, emulate);
}
