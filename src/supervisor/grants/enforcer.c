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

static int mount_path(void *context, const char *path, bool writable)
{
    const struct box *box = context;
    const struct box_plan *plan = box->plan;
    SCOPED(mount_plan_free) struct mount_plan mounts = {0};
    struct message placed = {.type = WATCHDOG_PLACED};

    if (path_grant_plan(plan->context, path, writable, &mounts) < 0)
        return -1;
    if (!text_is(mounts.items->path, path))
        return fail("%s has become a link", path);
    if (home_stubs_add(&plan->stubs, mounts.items) < 0)
        return -1;
    /* Its mount point must not pass for something that the box made. */
    if (plan->beside) {
        strv_add(&plan->beside->placed, path);
        snprintf(placed.text, sizeof placed.text, "%s", path);
        channel_send(box->watchdog.channel, &placed, NULL, 0);
    }
    return live_mount(&box->container, &plan->context->identity, &mounts,
                      mount_plan_find(&plan->mounts, path));
}

static int unmount_path(void *box, int mount)
{
    return live_unmount(&((struct box *)box)->container, mount);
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
