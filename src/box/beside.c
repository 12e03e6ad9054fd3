/* Where a box can write beside its workspace. box/beside_copy.c keeps what it wrote there. */
#include "box/beside.h"

#include "box/scratch.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/workspace.h"

/* The path of the scratch space or kept home that holds the folder `parent`, or NULL. */
static const char *root_above(const struct mount_plan *mounts, const char *parent)
{
    const struct mount *mount = mount_plan_find(mounts, parent);

    if (mount)
        return mount->kind == MOUNT_SCRATCH || (mount->kind == MOUNT_OWN && mount->writable)
                   ? mount->path
                   : NULL;
    /* In a writable root, these two hold the system's own files. */
    return mounts->writable_root && !text_is(parent, "/") && !path_within(parent, "/etc") ? "/"
                                                                                          : NULL;
}

char *beside_top(const struct mount_plan *mounts, const char *workspace)
{
    AUTO_FREE char *parent = path_parent(workspace);
    const char *root = root_above(mounts, parent);

    if (!root)
        return NULL;

    const char *rest = path_within(parent, root);
    AUTO_FREE char *first = xstrndup(rest, strcspn(rest, "/"));
    return path_join(root, first);
}

void beside_add_placed(struct beside *beside, const char *path, bool is_copy)
{
    strv_add(&beside->placed, path);
    if (is_copy)
        strv_add(&beside->copies, path);
}

static void list_placed(const struct mount_plan *mounts, struct beside *beside)
{
    for (const struct mount *mount = mounts->items; mount < mounts->items + mounts->count;
         mount++) {
        if (mount_is_cover(mount) || !path_within(mount->path, beside->top))
            continue;
        beside_add_placed(beside, mount->path, mount->is_copy);
        if (mount->kind == MOUNT_OVERLAY)
            strv_add(&beside->forbidden, mount->path);
    }
}

static char *scratch_source(const struct mount_plan *mounts, const struct mount *mount)
{
    AUTO_FREE char *name = scratch_name(mounts, mount);

    return scratch_is_on_disk(mounts, mount) ? path_join(mounts->scratch, name) : take(&name);
}

struct beside *beside_plan(const struct beside_request *request)
{
    const struct mount_plan *mounts = request->mounts;
    char *top = beside_top(mounts, request->run->workspace);

    if (!top)
        return NULL;

    const struct mount *mount = mount_plan_find(mounts, top);
    struct beside *beside = xalloc(sizeof *beside);
    bool is_kept = mount && mount->kind == MOUNT_OWN;
    *beside = (struct beside){
        .root = xstrdup(mount ? mount->path : "/"),
        .top = top,
        .source = is_kept ? xstrdup(mount->source) : scratch_source(mounts, mount),
        .skips_dot_names = text_is(top, request->home),
        .since_ns = is_kept ? clock_file_ns() : 0,
        .state = request->state->fd,
        .run = request->run->fd,
    };
    strv_add(&beside->forbidden, request->run->workspace);
    strv_add(&beside->forbidden, request->state->path);
    list_placed(mounts, beside);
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
    strv_free(&beside->copies);
    strv_free(&beside->forbidden);
}
