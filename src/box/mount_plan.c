#include "box/mount_plan.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

struct mount *mount_plan_add(struct mount_plan *mount_plan, enum mount_kind kind, const char *path,
                             const char *source)
{
    mount_plan->nodes = xgrow(mount_plan->nodes, mount_plan->count, sizeof *mount_plan->nodes);
    mount_plan->nodes[mount_plan->count] = (struct mount){
        .kind = kind,
        .path = xstrdup(path),
        .source = xstrdup(source ? source : path),
        .mode = 01777,
        .fd = -1,
    };
    return &mount_plan->nodes[mount_plan->count++];
}

static void node_free(struct mount *node)
{
    free(node->path);
    free(node->source);
    fd_close(&node->fd);
}

static int in_mount_order(const void *left, const void *right)
{
    const struct mount *a = left, *b = right;

    return path_compare(a->path, b->path) ?: (int)a->kind - (int)b->kind ?: b->writable - a->writable;
}

/* Whether what is beneath this node comes from the host, or from a copy of the host's. */
static bool has_host_files(const struct mount *node)
{
    return node->kind == NODE_OVERLAY || node->kind == NODE_GRANT || node->kind == NODE_SYSTEM ||
           node->kind == NODE_FROZEN || node->kind == NODE_PIN ||
           (node->kind == NODE_OWN && !node->writable);
}

/* `outer` is the innermost node that holds `node`, or NULL. */
static bool is_needed(const struct mount *node, const struct mount *outer)
{
    if (outer &&
        (text_is(outer->path, node->path) || outer->kind == NODE_MASK || outer->kind == NODE_LINK))
        return false;
    /* Even with nothing to cover, a mask keeps out the grants at and beneath its path. */
    if (node_is_guard(node))
        return true;
    /* A home beneath a system folder is still replaced; one beneath a grant was asked for. */
    if (node->kind == NODE_SCRATCH && outer && outer->kind == NODE_SYSTEM)
        return true;
    return node->asked || !outer || !has_host_files(outer);
}

/*
 * A mount point cannot be renamed, but a folder above it can, which would carry a read-only file
 * aside and let the box put its own in that place. So the folders between become mount points too.
 */
static void pin_between(const struct mount *outer, const struct mount *node, struct strv *pins)
{
    if (!outer || (outer->kind != NODE_GRANT && !outer->shared) || !outer->writable)
        return;
    for (const char *slash = node->path + strlen(outer->path); (slash = strchr(slash + 1, '/'));)
        strv_take(pins, xstrndup(node->path, (size_t)(slash - node->path)));
}

static void prune(struct mount_plan *mount_plan, struct strv *pins)
{
    AUTO_FREE size_t *holders = xalloc(mount_plan->count * sizeof *holders);
    size_t kept = 0, depth = 0;

    qsort(mount_plan->nodes, mount_plan->count, sizeof *mount_plan->nodes, in_mount_order);
    for (size_t i = 0; i < mount_plan->count; i++) {
        struct mount *node = &mount_plan->nodes[i];

        while (depth && !path_within(node->path, mount_plan->nodes[holders[depth - 1]].path))
            depth--;

        const struct mount *outer = depth ? &mount_plan->nodes[holders[depth - 1]] : NULL;
        if (!is_needed(node, outer)) {
            node_free(node);
            continue;
        }
        if (pins)
            pin_between(outer, node, pins);
        mount_plan->nodes[kept] = *node;
        holders[depth++] = kept++;
    }
    mount_plan->count = kept;
}

int mount_plan_settle(struct mount_plan *mount_plan)
{
    /* Beneath the kernel's default of 100,000 mounts, with room for the host's own. */
    enum { NODES_MAX = 50000 };
    AUTO_STRV struct strv pins = {0};

    prune(mount_plan, &pins);
    STRV_FOREACH (path, &pins)
        mount_plan_add(mount_plan, NODE_PIN, path, NULL);
    if (pins.count)
        prune(mount_plan, NULL);
    if (mount_plan->count > NODES_MAX)
        return fail("the box would need %zu mounts, and the most is %d; hide whole folders, or use "
                    "`inputs: copy_in`, which needs none for hidden files",
                    mount_plan->count, NODES_MAX);
    return 0;
}

const struct mount *mount_plan_find(const struct mount_plan *mount_plan, const char *path)
{
    for (size_t i = mount_plan->count; i-- > 0;)
        if (path_within(path, mount_plan->nodes[i].path))
            return &mount_plan->nodes[i];
    return NULL;
}

bool mount_plan_shows(const struct mount_plan *mount_plan, const char *path)
{
    const struct mount *node = mount_plan_find(mount_plan, path);

    return node && has_host_files(node);
}

bool mount_plan_writes(const struct mount_plan *mount_plan, const char *path)
{
    const struct mount *node = mount_plan_find(mount_plan, path);

    return node && node->kind == NODE_GRANT && node->writable;
}

bool mount_plan_writes_host(const struct mount_plan *mount_plan)
{
    for (size_t i = 0; i < mount_plan->count; i++)
        if (mount_plan->nodes[i].kind == NODE_GRANT && mount_plan->nodes[i].writable)
            return true;
    return false;
}

void mount_plan_free(struct mount_plan *mount_plan)
{
    for (size_t i = 0; i < mount_plan->count; i++)
        node_free(&mount_plan->nodes[i]);
    free(mount_plan->nodes);
    strv_free(&mount_plan->programs);
    free(mount_plan->libraries);
    image_free(&mount_plan->image);
    *mount_plan = (struct mount_plan){0};
}

char *mount_plan_stage_name(const struct mount_plan *mount_plan, const struct mount *node)
{
    return node ? xformat("%td", node - mount_plan->nodes) : xstrdup("root");
}
