/* Where a box can write beside its workspace. box/beside_copy.c keeps what it wrote there. */
#include "box/beside.h"

#include "box/mount_plan.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/workspace.h"

/* The path of the scratch space or kept home that holds the folder `parent`, or NULL. */
static const char *root_above(const struct mount_plan *mount_plan, const char *parent)
{
    const struct mount *node = mount_plan_find(mount_plan, parent);

    if (node)
        return node->kind == NODE_SCRATCH || (node->kind == NODE_OWN && node->writable) ? node->path
                                                                                        : NULL;
    /* In a writable root, these two hold the system's own files. */
    return mount_plan->writable_root && !text_is(parent, "/") && !path_within(parent, "/etc")
               ? "/"
               : NULL;
}

char *beside_top(const struct mount_plan *mount_plan, const char *workspace)
{
    AUTO_FREE char *parent = path_parent(workspace);
    const char *root = root_above(mount_plan, parent);

    if (!root)
        return NULL;

    const char *rest = path_within(parent, root);
    AUTO_FREE char *first = xstrndup(rest, strcspn(rest, "/"));
    return path_join(root, first);
}

static void list_placed(const struct mount_plan *mount_plan, struct beside *beside)
{
    for (const struct mount *node = mount_plan->nodes; node < mount_plan->nodes + mount_plan->count;
         node++) {
        if (node_is_guard(node) || !path_within(node->path, beside->top))
            continue;
        strv_add(&beside->placed, node->path);
        if (node->kind == NODE_OVERLAY)
            strv_add(&beside->barred, node->path);
    }
}

struct beside *beside_plan(const struct beside_request *request)
{
    const struct mount_plan *mount_plan = request->mount_plan;
    char *top = beside_top(mount_plan, request->run->workspace);

    if (!top)
        return NULL;

    const struct mount *node = mount_plan_find(mount_plan, top);
    struct beside *beside = xalloc(sizeof *beside);
    bool is_kept = node && node->kind == NODE_OWN;
    *beside = (struct beside){
        .root = xstrdup(node ? node->path : "/"),
        .top = top,
        .source = is_kept ? xstrdup(node->source) : mount_plan_stage_name(mount_plan, node),
        .skips_dot_names = text_is(top, request->home),
        .since_ns = is_kept ? clock_file_ns() : 0,
        .state = request->state->fd,
        .run = request->run->fd,
    };
    strv_add(&beside->barred, request->run->workspace);
    strv_add(&beside->barred, request->state->path);
    list_placed(mount_plan, beside);
    return beside;
}

void beside_free(struct beside **pointer)
{
    AUTO_FREE struct beside *beside = take(pointer);

    if (!beside)
        return;
    free(beside->root);
    free(beside->top);
    free(beside->source);
    strv_free(&beside->placed);
    strv_free(&beside->barred);
}
