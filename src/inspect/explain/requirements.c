/* Findings that are not leaks, but keep a run from starting or a policy from fitting a threat. */
#include "inspect/explain/leak.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"

static void require_limit(struct leak *leak, double value, const char *key, int proposed)
{
    if (value > 0)
        return;

    AUTO_FREE char *path = xformat("limits.%s", key);
    leak_note(leak, key);
    leak_edit(leak, "set", path, json_integer(proposed));
}

/* A tool is held by the run's limits too. */
static void require_bounds(const struct box_info *info, struct leak *leak)
{
    if (info->tool)
        return;
    require_limit(leak, info->box->limits.wall_clock_s, "wall_clock_s", 3600);
    require_limit(leak, (double)info->box->limits.disk_mb, "disk_mb", 4096);
}

static void require_upload_bound(const struct box_info *info, struct leak *leak)
{
    if (policy_has_network(info->box) && !info->run->limits.upload_mb)
        require_limit(leak, (double)info->box->limits.upload_mb, "upload_mb", 10);
}

static void require_shares(const struct box_info *info, struct leak *leak)
{
    if (info->tool)
        return;
    require_limit(leak, info->box->limits.cpu, "cpu", 1);
    require_limit(leak, (double)info->box->limits.memory_mb, "memory_mb", 2048);
    if (info->box->boundary != BOUNDARY_VM)
        require_limit(leak, (double)info->box->limits.max_processes, "max_processes", 512);
}

static void require_own_kernel(const struct box_info *info, struct leak *leak)
{
    if (info->tool || !info->box->execute.count)
        return;
    leak_note(leak, "execute");
    leak_edit(leak, "remove", "filesystem.execute", NULL);
}

static void find_missing_in(const struct box_info *info, const struct strv *grants, const char *key,
                            struct leak *leak)
{
    STRV_FOREACH (path, grants)
        if (!json_object_get(info->machine->real_paths, path)) {
            leak_note_path(leak, info, path);
            leak_edit(leak, "remove", key, json_bytes(path));
        }
}

static void find_missing_grants(const struct box_info *info, struct leak *leak)
{
    find_missing_in(info, &info->box->read, "filesystem.read", leak);
    find_missing_in(info, &info->box->write, "filesystem.write", leak);
}

static void find_whole_home(const struct box_info *info, struct leak *leak)
{
    const struct machine_facts *machine = info->machine;

    if (info->tool || !box_info_has_workspace(info) || machine->workspace_is_named ||
        !path_within(machine->home, machine->workspace))
        return;
    leak_note(leak, machine->workspace);
    leak_edit(leak, "set", "filesystem.inputs", json_string(inputs_name(INPUTS_NONE)));
}

static void find_part_of_core(const struct box_info *info, struct leak *leak)
{
    double cores = info->box->limits.cpu;
    json_int_t whole = (json_int_t)cores;

    if (cores > (double)whole &&
        (info->tool || info->machine->enforcers[LIMIT_CPU] == BY_AFFINITY)) {
        leak_note(leak, "cpu");
        leak_edit(leak, "set", "limits.cpu", json_integer(whole + 1));
    }
}

// clang-format off
const struct leak_kind requirements[] = {
    {"unbounded", LEAK_REQUIREMENT, HOSTILE,
     "It may run forever, or fill the disk.",
     require_bounds},
    {"unbounded-upload", LEAK_REQUIREMENT, HOSTILE,
     "There is no limit on how much it can send.",
     require_upload_bound, NULL, box_info_limits_programs},
    {"unshared", LEAK_REQUIREMENT, TENANTS,
     "One tenant may take most of the machine.",
     require_shares},
    {"host-kernel", LEAK_REQUIREMENT, HOSTILE,
     "Only the host's kernel can restrict a box to a list of programs.",
     require_own_kernel},
    {"missing-grant", LEAK_REFUSAL, ANY_THREAT,
     "It is granted, but does not exist on this machine.",
     find_missing_grants},
    {"whole-home", LEAK_REFUSAL, ANY_THREAT,
     "This workspace would contain your whole home folder; cd to a project.",
     find_whole_home},
    {"part-of-core", LEAK_REFUSAL, ANY_THREAT,
     "A fraction of a core needs a cgroup, and this box has none.",
     find_part_of_core},
    {0},
};
// clang-format on
