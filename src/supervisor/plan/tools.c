#include "supervisor/plan/tools.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/proto/init.h"
#include "lib/proto/shim.h"
#include "policy/installed.h"
#include "supervisor/plan/environment.h"
#include "supervisor/tools/ssh_agent.h"

#include <sys/stat.h>

/* A link is covered itself, so the other names of a program like busybox stay as they are. */
static void find_places(struct tool_plan *plan)
{
    const struct tool *tool = plan->tool;
    AUTO_STRV struct strv folders = {0};
    AUTO_FREE char *real = realpath(tool->found, NULL);
    struct stat status;

    strv_split(&folders, plan->search_path, ":");
    strv_split(&folders, SYSTEM_PATH, ":");
    if (real && !tool->program)
        strv_take(&folders, path_parent(real));
    STRV_FOREACH (program, &tool->sandbox->executables) /* git calls itself in its own folder */
        if (text_is(path_name(program), tool->name))
            strv_take(&folders, path_parent(program));
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *named = path_join(folder, tool->name);
        AUTO_FREE char *real_folder =
            stat(named, &status) == 0 && S_ISREG(status.st_mode) ? realpath(folder, NULL) : NULL;
        AUTO_FREE char *place = real_folder ? path_join(real_folder, tool->name) : NULL;

        if (place && !path_within_any(place, &tool->sandbox->foreign))
            strv_add_once(&plan->places, place);
    }
}

int tool_plan_find(struct tool_plan *plan)
{
    const struct tool *tool = plan->tool;

    if (tool->program && !tool->found)
        return fail("%s is not a program that can be run; it must exist and be executable",
                    tool->program);
    if (!tool->found) {
        say("the tool '%s' is not on your PATH, so this run continues without it", tool->name);
        return 0;
    }
    plan->search_path = installed_search_path(&tool->sandbox->foreign);
    find_places(plan);
    return 1;
}

bool tool_gets_ssh_agent(const struct tool_plan *plan)
{
    return plan && plan->tool->ssh_agent && ssh_agent_path();
}

/* Neither in the workspace nor in a kept home may the making of a mount point leave a file. */
static bool can_cover(const struct mount_plan *mounts, const char *place)
{
    const struct mount *mount = mount_plan_find(mounts, place);

    return !mount || mount->kind == MOUNT_SCRATCH || mount->kind == MOUNT_SYSTEM ||
           !mount->writable;
}

static void add_program(struct mount_plan *mounts, const char *path, const char *source,
                        bool is_idmapped)
{
    struct mount *mount = mount_plan_add(mounts, MOUNT_PROGRAM, path, source);

    mount->is_explicit = true;
    mount->is_idmapped = is_idmapped;
    if (mounts->programs.count)
        strv_add(&mounts->programs, path);
}

/* A tool's own box has its program, and the agent's box has those that `args.boxed` lets it run. */
static void add_real_programs(const struct tools *tools, const struct tool_plan *own,
                              struct mount_plan *mounts)
{
    FOREACH (tool, tools) {
        bool is_wanted = own ? tool == own->tool && tool->program : tool->boxed.count > 0;
        AUTO_FREE char *real = is_wanted && tool->found ? realpath(tool->found, NULL) : NULL;
        AUTO_FREE char *path = path_join(own ? PROGRAMS_PATH : UNBOXED_PATH, tool->name);

        if (real)
            add_program(mounts, path, real, !path_within(real, "/usr"));
    }
}

int tools_add_shims(const struct run_context *context, const struct tool_plan *own,
                    struct mount_plan *mounts)
{
    const struct mount *guest = mount_plan_find(mounts, GUEST_PATH);
    AUTO_FREE char *source = xstrdup(guest->source);
    AUTO_STRV struct strv places = {0};
    bool is_idmapped = guest->is_idmapped;

    PLANS_FOREACH (plan, context) {
        const struct tool_plan *other = plan->tool;

        if (!other || other == own || !other->tool->found)
            continue;
        strv_take(&places, path_join(TOOLS_PATH, other->tool->name));
        STRV_FOREACH (place, &other->places)
            if (can_cover(mounts, place) && !(own && strv_has(&own->places, place)))
                strv_add_once(&places, place);
    }
    STRV_FOREACH (place, &places)
        add_program(mounts, place, source, is_idmapped);
    add_real_programs(&context->policy->tools, own, mounts);
    return mount_plan_settle(mounts);
}

void tool_plan_free(struct tool_plan *plan)
{
    if (!plan)
        return;
    free(plan->search_path);
    strv_free(&plan->places);
    free(plan);
}
