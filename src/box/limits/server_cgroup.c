/*
 * A service's boxes outlive its restart, and systemd then has to put the new server somewhere. From
 * version 254 on, DelegateSubgroup= has it use the server's own cgroup. Before that it uses the
 * unit's, which fails while that has controllers on. So such a unit's cgroup is taken only if the
 * unit says that it switches them off when it stops. motte-boxes would make that fail, so there the
 * boxes lie directly beneath the unit, and their watchdogs set their limits again.
 */
#include "box/limits/server_cgroup.h"

#include "box/limits/capacity.h"
#include "box/limits/systemd.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <fnmatch.h>
#include <unistd.h>

#define SERVER "motte-server"
#define BOXES "motte-boxes"

enum { MOVE_TRIES = 10 };

char *server_cgroup_for_boxes(const char *own)
{
    if (!text_is(path_name(own), SERVER))
        return NULL;

    AUTO_FREE char *top = path_parent(own), *boxes = path_join(top, BOXES);
    return access(boxes, F_OK) == 0 ? take(&boxes) : take(&top);
}

static bool is_alone_in(const char *dir)
{
    AUTO_STRV struct strv members = {0};

    cgroupfs_read_list(dir, "cgroup.procs", &members);
    return members.count == 1;
}

/* As its command, perhaps beneath an init. The host's root has no memory.max. */
static bool leads_a_container(const char *dir)
{
    return text_is(dir, CGROUP_ROOT) && access(CGROUP_ROOT "/memory.max", F_OK) == 0 &&
           (getpid() == 1 || getppid() == 1 || is_alone_in(dir));
}

/* The others in a service are then what its last server has left. */
static bool leads_a_unit(const char *dir)
{
    AUTO_FREE char *self = xformat("%d", getpid());

    return fnmatch("*.@(scope|service)", dir, FNM_EXTMATCH) == 0 &&
           (text_is(getenv("SYSTEMD_EXEC_PID") ?: "", self) || is_alone_in(dir)) &&
           systemd_leaves_alone(dir);
}

/* A process may fork meanwhile. */
static int move_all_to_server(const char *top)
{
    AUTO_FREE char *server = path_join(top, SERVER);

    if (cgroupfs_make(server) < 0)
        return -1;
    for (int tries = 0; tries < MOVE_TRIES; tries++) {
        AUTO_STRV struct strv members = {0};

        cgroupfs_read_list(top, "cgroup.procs", &members);
        STRV_FOREACH (pid, &members)
            cgroupfs_set(server, "cgroup.procs", pid);
        if (cgroupfs_switch_controllers(top, '+') == 0)
            return 0;
    }
    return -1;
}

/* When they run out together, the kernel then kills within this cgroup, and never all of `top`. */
static int limit_boxes_together(const char *top)
{
    AUTO_FREE char *boxes = path_join(top, BOXES);
    struct capacity share = capacity_for_boxes(capacity_measure());

    if (cgroupfs_make(boxes) < 0 || cgroupfs_switch_controllers(boxes, '+') < 0 ||
        cgroupfs_set_number(boxes, "memory.max", share.memory_bytes) < 0)
        return -1;
    if (!cgroupfs_lists(boxes, "cgroup.controllers", controller_names[CONTROLLER_PIDS]))
        return 0;
    return cgroupfs_set_number(boxes, "pids.max", share.processes);
}

int server_cgroup_prepare(void)
{
    AUTO_OWN_CGROUPS struct own_cgroups own = cgroupfs_own();

    if (!own.is_v2 || !*own.dirs)
        return 0;

    bool is_placed = text_is(path_name(*own.dirs), SERVER);
    AUTO_FREE char *top = is_placed ? path_parent(*own.dirs) : xstrdup(*own.dirs);
    if (access(top, W_OK) < 0 || !cgroupfs_lists(top, "cgroup.controllers", "memory") ||
        !(is_placed || leads_a_container(top) || leads_a_unit(top)))
        return 0;

    bool restarts_in_top = !is_placed && fnmatch("*.service", top, 0) == 0;
    if (restarts_in_top && !getenv("MOTTE_UNIT_RESETS_CGROUP"))
        return fail("boxes get no cgroups under this unit; use the one in " MOTTE_DATA_DIR
                    "/systemd, or from systemd 254 on add DelegateSubgroup=" SERVER);
    if (move_all_to_server(top) < 0 || (!restarts_in_top && limit_boxes_together(top) < 0))
        return fail_context("cannot prepare cgroups for the boxes");
    return 0;
}
