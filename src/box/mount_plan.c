#include "box/mount_plan.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

struct node *view_add(struct view *view, enum node_kind kind, const char *path, const char *source)
{
    view->nodes = xgrow(view->nodes, view->count, sizeof *view->nodes);
    view->nodes[view->count] = (struct node){
        .kind = kind,
        .path = xstrdup(path),
        .source = xstrdup(source ? source : path),
        .mode = 01777,
        .fd = -1,
    };
    return &view->nodes[view->count++];
}

static void node_free(struct node *node)
{
    free(node->path);
    free(node->source);
    fd_close(&node->fd);
}

static int in_mount_order(const void *left, const void *right)
{
    const struct node *a = left, *b = right;

    return path_compare(a->path, b->path) ?: (int)a->kind - (int)b->kind ?: b->writable - a->writable;
}

/* Whether what is beneath this node comes from the host, or from a copy of the host's. */
static bool has_host_files(const struct node *node)
{
    return node->kind == NODE_OVERLAY || node->kind == NODE_GRANT || node->kind == NODE_SYSTEM ||
           node->kind == NODE_FROZEN || node->kind == NODE_PIN ||
           (node->kind == NODE_OWN && !node->writable);
}

/* `outer` is the innermost node that holds `node`, or NULL. */
static bool is_needed(const struct node *node, const struct node *outer)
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
static void pin_between(const struct node *outer, const struct node *node, struct strv *pins)
{
    if (!outer || (outer->kind != NODE_GRANT && !outer->shared) || !outer->writable)
        return;
    for (const char *slash = node->path + strlen(outer->path); (slash = strchr(slash + 1, '/'));)
        strv_take(pins, xstrndup(node->path, (size_t)(slash - node->path)));
}

static void prune(struct view *view, struct strv *pins)
{
    AUTO_FREE size_t *holders = xalloc(view->count * sizeof *holders);
    size_t kept = 0, depth = 0;

    qsort(view->nodes, view->count, sizeof *view->nodes, in_mount_order);
    for (size_t i = 0; i < view->count; i++) {
        struct node *node = &view->nodes[i];

        while (depth && !path_within(node->path, view->nodes[holders[depth - 1]].path))
            depth--;

        const struct node *outer = depth ? &view->nodes[holders[depth - 1]] : NULL;
        if (!is_needed(node, outer)) {
            node_free(node);
            continue;
        }
        if (pins)
            pin_between(outer, node, pins);
        view->nodes[kept] = *node;
        holders[depth++] = kept++;
    }
    view->count = kept;
}

int view_settle(struct view *view)
{
    /* Beneath the kernel's default of 100,000 mounts, with room for the host's own. */
    enum { NODES_MAX = 50000 };
    AUTO_STRV struct strv pins = {0};

    prune(view, &pins);
    STRV_FOREACH (path, &pins)
        view_add(view, NODE_PIN, path, NULL);
    if (pins.count)
        prune(view, NULL);
    if (view->count > NODES_MAX)
        return fail("the box would need %zu mounts, and the most is %d; hide whole folders, or use "
                    "`inputs: copy_in`, which needs none for hidden files",
                    view->count, NODES_MAX);
    return 0;
}

const struct node *view_find(const struct view *view, const char *path)
{
    for (size_t i = view->count; i-- > 0;)
        if (path_within(path, view->nodes[i].path))
            return &view->nodes[i];
    return NULL;
}

bool view_shows(const struct view *view, const char *path)
{
    const struct node *node = view_find(view, path);

    return node && has_host_files(node);
}

bool view_writes(const struct view *view, const char *path)
{
    const struct node *node = view_find(view, path);

    return node && node->kind == NODE_GRANT && node->writable;
}

bool view_writes_host(const struct view *view)
{
    for (size_t i = 0; i < view->count; i++)
        if (view->nodes[i].kind == NODE_GRANT && view->nodes[i].writable)
            return true;
    return false;
}

void view_free(struct view *view)
{
    for (size_t i = 0; i < view->count; i++)
        node_free(&view->nodes[i]);
    free(view->nodes);
    strv_free(&view->programs);
    free(view->libraries);
    image_free(&view->image);
    *view = (struct view){0};
}

char *view_stage_name(const struct view *view, const struct node *node)
{
    return node ? xformat("%td", node - view->nodes) : xstrdup("root");
}
