#include "supervisor/grants/enforcer.h"

#include "boundary/container/live_change.h"
#include "lib/base/text.h"
#include "supervisor/box.h"
#include "supervisor/grants/path.h"

static char *check_path(void *context, const struct grants *grants, const char *path, bool writable)
{
    const struct box *box = context;

    return path_grant_check(box->plan->context, grants, path, writable);
}

/* Its mount point or its copy must not pass for something that the box made. */
static void note_placed(const struct box *box, const struct mount *grant)
{
    struct message placed = {WATCHDOG_PLACED, grant->is_copy};

    if (!box->plan->beside)
        return;
    beside_add_placed(box->plan->beside, grant->path, grant->is_copy);
    snprintf(placed.text, sizeof placed.text, "%s", grant->path);
    channel_send(box->watchdog.channel, &placed, NULL, 0);
}

static int unmount_path(void *context, int mount)
{
    struct box *box = context;

    return file_copies_revoke(&box->plan->copies, mount) ? live_unmount(&box->container, mount) : 0;
}

static int mount_path(void *context, const char *path, bool writable)
{
    const struct box *box = context;
    struct box_plan *plan = box->plan;
    SCOPED(mount_plan_free) struct mount_plan mounts = {0};
    int root = box->container.handles[HANDLE_ROOT];

    if (path_grant_plan(plan->context, path, writable, &mounts) < 0)
        return -1;
    if (!text_is(mounts.items->path, path))
        return fail("%s has become a link", path);

    int is_copied = file_copies_plan_late(&plan->copies, mounts.items, root);
    if (is_copied < 0 || home_stubs_add(&plan->stubs, mounts.items) < 0)
        return -1;
    note_placed(box, mounts.items);

    AUTO_FD int mount = live_mount(&box->container, &plan->context->identity, &mounts,
                                   mount_plan_find(&plan->mounts, path));
    if (mount < 0 || !is_copied || file_copies_begin_late(&plan->copies, root, mount) == 0)
        return take_fd(&mount);
    unmount_path(context, mount);
    return -1;
}

static int open_host(void *box, const char *rule)
{
    return gateway_open_host(&((struct box *)box)->gateway, rule);
}

static int set_rules(void *box, const json_t *rules)
{
    return gateway_set_rules(&((struct box *)box)->gateway, rules);
}

static int publish(void *box, struct port_map *map)
{
    return gateway_publish(&((struct box *)box)->gateway, map);
}

static bool find_port(void *box, struct port_map *named)
{
    return gateway_find_port(&((struct box *)box)->gateway, named);
}

static int unpublish(void *box, struct port_map map)
{
    return gateway_unpublish(&((struct box *)box)->gateway, map);
}

const struct grant_enforcer box_enforcer = {check_path, mount_path, unmount_path, open_host,
                                            set_rules,  publish,    find_port,    unpublish};
