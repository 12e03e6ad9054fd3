/* What is no leak, but stands in the way of a run or of a fit. */
#include "inspect/explain/leak.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"

static void need_limit(struct leak *leak, double value, const char *key, int proposed)
{
    if (value > 0)
        return;

    AUTO_FREE char *path = xformat("limits.%s", key);
    leak_note(leak, key);
    leak_edit(leak, "set", path, json_integer(proposed));
}

/* A tool is held by the run's limits too. */
static void need_bounds(const struct scene *scene, struct leak *leak)
{
    if (scene->tool)
        return;
    need_limit(leak, scene->box->limits.wall_clock_s, "wall_clock_s", 3600);
    need_limit(leak, (double)scene->box->limits.disk_mb, "disk_mb", 4096);
}

static void need_upload_bound(const struct scene *scene, struct leak *leak)
{
    if (policy_has_network(scene->box) && !scene->run->limits.upload_mb)
        need_limit(leak, (double)scene->box->limits.upload_mb, "upload_mb", 10);
}

static void need_shares(const struct scene *scene, struct leak *leak)
{
    if (scene->tool)
        return;
    need_limit(leak, scene->box->limits.cpu, "cpu", 1);
    need_limit(leak, (double)scene->box->limits.memory_mb, "memory_mb", 2048);
    if (scene->box->boundary != BOUNDARY_VM)
        need_limit(leak, (double)scene->box->limits.max_processes, "max_processes", 512);
}

static void need_own_kernel(const struct scene *scene, struct leak *leak)
{
    if (scene->tool || !scene->box->execute.count)
        return;
    leak_note(leak, "execute");
    leak_edit(leak, "remove", "filesystem.execute", NULL);
}

static void find_missing_in(const struct scene *scene, const struct strv *grants, const char *key,
                            struct leak *leak)
{
    STRV_FOREACH (path, grants)
        if (!json_object_get(scene->machine->real_paths, path)) {
            leak_note_path(leak, scene, path);
            leak_edit(leak, "remove", key, json_bytes(path));
        }
}

static void find_missing_grants(const struct scene *scene, struct leak *leak)
{
    find_missing_in(scene, &scene->box->read, "filesystem.read", leak);
    find_missing_in(scene, &scene->box->write, "filesystem.write", leak);
}

static void find_whole_home(const struct scene *scene, struct leak *leak)
{
    const struct machine_facts *machine = scene->machine;

    if (scene->tool || !scene_has_workspace(scene) || machine->workspace_is_named ||
        !path_within(machine->home, machine->workspace))
        return;
    leak_note(leak, machine->workspace);
    leak_edit(leak, "set", "filesystem.inputs", json_string(inputs_name(INPUTS_NONE)));
}

static void find_part_of_core(const struct scene *scene, struct leak *leak)
{
    double cores = scene->box->limits.cpu;
    json_int_t whole = (json_int_t)cores;

    if (cores > (double)whole &&
        (scene->tool || scene->machine->enforcers[LIMIT_CPU] == BY_AFFINITY)) {
        leak_note(leak, "cpu");
        leak_edit(leak, "set", "limits.cpu", json_integer(whole + 1));
    }
}

// clang-format off
const struct leak_kind other_findings[] = {
    {"unbounded", LEAK_NEED, HOSTILE,
     "It may run for ever, or fill the disk.",
     need_bounds},
    {"unbounded-upload", LEAK_NEED, HOSTILE,
     "Nothing bounds how much it can send.",
     need_upload_bound, NULL, scene_is_sealed},
    {"unshared", LEAK_NEED, TENANTS,
     "One tenant may take most of the machine.",
     need_shares},
    {"host-kernel", LEAK_NEED, HOSTILE,
     "Only the host's kernel can hold a box to a list of programs.",
     need_own_kernel},
    {"missing-grant", LEAK_REFUSAL, ANY_THREAT,
     "It is granted, and not to be found here.",
     find_missing_grants},
    {"whole-home", LEAK_REFUSAL, ANY_THREAT,
     "As the workspace it would hold your whole home; cd to a project.",
     find_whole_home},
    {"part-of-core", LEAK_REFUSAL, ANY_THREAT,
     "A part of a core needs a cgroup, and this box has none.",
     find_part_of_core},
    {0},
};
// clang-format on
