#include "box/mount_plan.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

bool mount_is_renewed(const struct mount *mount)
{
    return mount->is_copy || mount->replaces ||
           ((mount->kind == MOUNT_TEXT || mount->kind == MOUNT_LINK) &&
            (path_within(mount->path, "/.motte") || path_within(mount->path, "/etc/chromium") ||
             text_is(mount->path, "/etc/machine-id")));
}

struct mount *mount_plan_add(struct mount_plan *mounts, enum mount_kind kind, const char *path,
                             const char *source)
{
    mounts->items = xgrow(mounts->items, mounts->count, sizeof *mounts->items);
    mounts->items[mounts->count] = (struct mount){
        .kind = kind,
        .path = xstrdup(path),
        .source = xstrdup(source ? source : path),
        .mode = 01777,
        .fd = -1,
    };
    return &mounts->items[mounts->count++];
}

static void mount_free(struct mount *mount)
{
    free(mount->path);
    free(mount->source);
    fd_close(&mount->fd);
}

static int in_mount_order(const void *left, const void *right)
{
    const struct mount *a = left, *b = right;

    return path_compare(a->path, b->path) ?: (int)a->kind - (int)b->kind ?: b->writable - a->writable;
}

/* Whether what is beneath this mount comes from the host, or from a copy of the host's. */
static bool has_host_files(const struct mount *mount)
{
    return mount->kind == MOUNT_OVERLAY || mount->kind == MOUNT_GRANT ||
           mount->kind == MOUNT_SYSTEM || mount->kind == MOUNT_PIN ||
           (mount->kind == MOUNT_OWN && !mount->writable);
}

/* `outer` is the innermost mount that holds `mount`, or NULL. */
static bool is_needed(const struct mount *mount, const struct mount *outer)
{
    if (outer && (text_is(outer->path, mount->path) || outer->kind == MOUNT_MASK ||
                  outer->kind == MOUNT_LINK))
        return false;
    /* Even with nothing to cover, a mask keeps out the grants at and beneath its path. */
    if (mount_is_cover(mount))
        return true;
    /* A home beneath a system folder is still replaced; one beneath a granted path is not. */
    if (mount->kind == MOUNT_SCRATCH && outer && outer->kind == MOUNT_SYSTEM)
        return true;
    return mount->is_explicit || !outer || !has_host_files(outer);
}

/*
 * A mount point cannot be renamed, but a folder above it can, which would move what is hidden
 * to where a later box sees it. So the folders between become mount points too.
 */
static void pin_between(const struct mount *outer, const struct mount *mount, struct strv *pins)
{
    if (!outer || (outer->kind != MOUNT_GRANT && !outer->shared) || !outer->writable)
        return;
    for (const char *slash = mount->path + strlen(outer->path); (slash = strchr(slash + 1, '/'));)
        strv_take(pins, xstrndup(mount->path, (size_t)(slash - mount->path)));
}

static void prune(struct mount_plan *mounts, struct strv *pins)
{
    AUTO_FREE size_t *parents = xalloc(mounts->count * sizeof *parents);
    size_t kept = 0, depth = 0;

    qsort(mounts->items, mounts->count, sizeof *mounts->items, in_mount_order);
    for (size_t i = 0; i < mounts->count; i++) {
        struct mount *mount = &mounts->items[i];

        while (depth && !path_within(mount->path, mounts->items[parents[depth - 1]].path))
            depth--;

        const struct mount *outer = depth ? &mounts->items[parents[depth - 1]] : NULL;
        if (!is_needed(mount, outer)) {
            mount_free(mount);
            continue;
        }
        if (pins)
            pin_between(outer, mount, pins);
        mounts->items[kept] = *mount;
        parents[depth++] = kept++;
    }
    mounts->count = kept;
}

int mount_plan_settle(struct mount_plan *mounts)
{
    /* Beneath the kernel's default of 100,000 mounts, with room for the host's own. */
    enum { MOUNTS_MAX = 50000 };
    AUTO_STRV struct strv pins = {0};

    prune(mounts, &pins);
    STRV_FOREACH (path, &pins)
        mount_plan_add(mounts, MOUNT_PIN, path, NULL);
    if (pins.count)
        prune(mounts, NULL);
    if (mounts->count > MOUNTS_MAX)
        return fail("the box would need %zu mounts, and the maximum is %d; hide whole folders, or "
                    "use `inputs: copy_in`, which needs none for hidden files",
                    mounts->count, MOUNTS_MAX);
    return 0;
}

const struct mount *mount_plan_find(const struct mount_plan *mounts, const char *path)
{
    for (size_t i = mounts->count; i-- > 0;)
        if (path_within(path, mounts->items[i].path))
            return &mounts->items[i];
    return NULL;
}

bool mount_plan_shows(const struct mount_plan *mounts, const char *path)
{
    const struct mount *mount = mount_plan_find(mounts, path);

    return mount && has_host_files(mount);
}

bool mount_plan_writes(const struct mount_plan *mounts, const char *path)
{
    const struct mount *mount = mount_plan_find(mounts, path);

    return mount && mount->kind == MOUNT_GRANT && mount->writable;
}

bool mount_plan_writes_host(const struct mount_plan *mounts)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (mounts->items[i].kind == MOUNT_GRANT && mounts->items[i].writable)
            return true;
    return false;
}

void mount_plan_free(struct mount_plan *mounts)
{
    for (size_t i = 0; i < mounts->count; i++)
        mount_free(&mounts->items[i]);
    free(mounts->items);
    strv_free(&mounts->programs);
    free(mounts->libraries);
    free(mounts->scratch);
    strv_free(&mounts->saved);
    free(mounts->saved_fds);
    image_free(&mounts->image);
    *mounts = (struct mount_plan){0};
}
