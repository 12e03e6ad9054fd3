/* Ways through the boundary, and ways by which a box reaches the host with no escape. */
#include "inspect/explain/leak.h"
#include "lib/os/landlock.h"

static void find_escape_route(const struct box_info *info, struct leak *leak)
{
    leak_note(leak, boundary_name(info->box->boundary));
    leak->text = box_info_traits(info)->escape_route;
}

static void find_gaps(const struct box_info *info, struct leak *leak)
{
    if ((leak->text = box_info_traits(info)->gaps))
        leak_note(leak, boundary_name(info->box->boundary));
}

static void find_root(const struct box_info *info, struct leak *leak)
{
    if (info->box->root && !(info->box->nested && info->box->boundary == BOUNDARY_CONTAINER) &&
        (leak->text = box_info_traits(info)->root))
        leak_note(leak, "root");
}

static void find_names(const struct box_info *info, struct leak *leak)
{
    if (!caps_of(info->box)->has_namespaces)
        leak_note(leak, "the host's files");
}

static void find_nested(const struct box_info *info, struct leak *leak)
{
    if (!info->box->nested)
        return;
    leak_note(leak, "nested: true");
    leak_edit(leak, "set", "nested", json_false());
    if (info->box->boundary == BOUNDARY_MICROVM)
        leak->text =
            "The box reaches the guest kernel's code for namespaces, mounts and netfilter. "
            "It reaches no more of the host's kernel.";
}

static void find_sockets_beneath(const struct box_info *info, struct leak *leak)
{
    if (!box_info_traits(info)->reaches_granted_sockets || info->box->nested ||
        info->machine->landlock >= LANDLOCK_ABI_SOCKETS)
        return;
    if (box_info_writes_workspace(info, INPUTS_DIRECT))
        leak_note(leak, "the workspace");
    STRV_FOREACH (path, &info->box->write)
        leak_note_path(leak, info, path);
    STRV_FOREACH (path, &info->box->read)
        leak_note_path(leak, info, path);
}

static void find_soft_limits(const struct box_info *info, struct leak *leak)
{
    for (enum limit limit = LIMIT_MEMORY; limit <= LIMIT_PROCESSES; limit++)
        if (enforcer_is_soft(box_info_enforcer(info, limit)))
            leak_note(leak, limit_key(limit));
}

static void find_unreviewed(const struct box_info *info, struct leak *leak, enum inputs mode)
{
    if (!box_info_writes_workspace(info, mode))
        return;
    leak_note_path(leak, info, info->machine->workspace);
    if (!info->tool)
        leak_edit(leak, "set", "filesystem.inputs", json_string(inputs_name(INPUTS_COPY_IN)));
}

static void find_live(const struct box_info *info, struct leak *leak)
{
    find_unreviewed(info, leak, INPUTS_LIVE);
}

static void find_direct(const struct box_info *info, struct leak *leak)
{
    find_unreviewed(info, leak, INPUTS_DIRECT);
}

static void find_writes(const struct box_info *info, struct leak *leak, bool of_sockets)
{
    STRV_FOREACH (path, &info->box->write)
        if (strv_has(&info->machine->sockets, path) == of_sockets) {
            leak_note_path(leak, info, path);
            leak_edit(leak, "remove", "filesystem.write", json_bytes(path));
        }
}

static void find_write_grants(const struct box_info *info, struct leak *leak)
{
    find_writes(info, leak, false);
}

static void find_socket_grants(const struct box_info *info, struct leak *leak)
{
    find_writes(info, leak, true);
}

static void find_kept_home(const struct box_info *info, struct leak *leak)
{
    if (!info->box->home)
        return;
    leak_note(leak, info->box->home);
    leak_edit(leak, "set", "filesystem.home", json_string("fresh"));
}

static void find_kept_caches(const struct box_info *info, struct leak *leak)
{
    STRV_FOREACH (path, &info->box->caches) {
        leak_note_path(leak, info, path);
        leak_edit(leak, "remove", "filesystem.caches", json_bytes(path));
    }
}

static void find_setup(const struct box_info *info, struct leak *leak)
{
    const struct setup *setup = &info->box->setup;

    if (setup->dockerfile || setup->files.count)
        FOREACH (rule, &setup->allow)
            leak_note_rule(leak, rule);
}

static void find_changes(const struct box_info *info, struct leak *leak)
{
    if (!info->tool && inputs_is_copy(info->box->inputs))
        leak_note(leak, "what you apply");
}

static void find_output(const struct box_info *info, struct leak *leak)
{
    bool is_vm = info->box->boundary == BOUNDARY_VM;

    leak_note(leak, is_vm ? "the screen" : "stdout and stderr");
    if (is_vm)
        leak->text =
            "The guest controls what the agent sees there, and so may reveal anything on the disk.";
    if (info->tool)
        leak->text =
            "The tool's caller receives them, and so may get anything that the tool can read.";
}

// clang-format off
const struct leak_kind host_leaks[] = {
    {"escape", LEAK_BOUNDARY, 0, NULL, find_escape_route},
    {"gaps", LEAK_BOUNDARY, 0, NULL, find_gaps},
    {"root", LEAK_BOUNDARY, 0, NULL, find_root},
    {"names", LEAK_BOUNDARY, 0,
     "The box can see which files exist, with their sizes, times and link targets.",
     find_names},
    {"nested", LEAK_BOUNDARY, 0,
     "The box reaches the host kernel's code for namespaces, mounts and netfilter, where many "
     "escapes have been found. It has no Landlock file rules, so it can reach a FIFO in a granted "
     "folder, or a socket that appears there after it starts. It can read /proc/cmdline and "
     "/proc/keys.",
     find_nested},
    {"sockets-beneath", LEAK_BOUNDARY, 0,
     "This kernel's Landlock cannot block a host socket inside a granted folder.",
     find_sockets_beneath},
    {"soft-limit", LEAK_BOUNDARY, 0,
     "The limit is enforced by a watchdog, not a cgroup, so it can be exceeded before the "
     "watchdog reacts.",
     find_soft_limits},
    {"live-workspace", LEAK_DATA, ANY_THREAT,
     "Edits and commits reach the host within a second, without review, and anything that you then "
     "run there has your rights. Only sensitive changes wait for `motte apply --sensitive`.",
     find_live},
    {"direct-workspace", LEAK_DATA, ANY_THREAT,
     "Writes reach the host immediately and cannot be undone, even those to git's hooks and other "
     "files that your own programs then run with your rights.",
     find_direct},
    {"write-grant", LEAK_DATA, ANY_THREAT,
     "Writes reach the host immediately, without review.",
     find_write_grants},
    {"socket-grant", LEAK_DATA, ANY_THREAT,
     "The box can do anything that the service behind the socket allows, outside any boundary.",
     find_socket_grants},
    {"kept-home", LEAK_DATA, HOSTILE,
     "A token saved there is visible to the box, and code that one run leaves there can be "
     "executed by the next.",
     find_kept_home},
    {"kept-cache", LEAK_DATA, HOSTILE,
     "What one run writes there reaches the next run in this workspace without review, even if you "
     "discard its changes. A package that it alters there can be executed by that run.",
     find_kept_caches},
    {"setup", LEAK_DATA, 0,
     "The setup can send the files that it is given to these hosts. Those files may hold code that "
     "it runs, so review the box's changes to them.",
     find_setup},
    {"changes", LEAK_DATA, 0,
     "Applied code has your rights when you run it. Discarding changes does not undo anything "
     "that was already sent.",
     find_changes},
    {"output", LEAK_DATA, 0,
     "They carry whatever the box prints, including terminal escape codes.",
     find_output},
    {0},
};
// clang-format on
