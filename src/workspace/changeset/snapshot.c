#include "workspace/changeset/snapshot.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

static char *copy_if_any(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

static void set_after(struct change *item, const struct change *source)
{
    free(item->target);
    free(item->left_out);
    item->after = source->after;
    item->time_ns = source->time_ns;
    item->signature = source->signature;
    item->target = copy_if_any(source->target);
    item->left_out = copy_if_any(source->left_out);
}

struct change *snapshot_add(struct changes *changes, const struct change *item)
{
    struct change *copy = changes_add(changes, item->tree, item->path);

    copy->before = item->before;
    set_after(copy, item);
    return copy;
}

static const struct change *item_at(const struct changes *snapshot, size_t index)
{
    return index < snapshot->count ? &snapshot->items[index] : NULL;
}

/* Either of `old` and `new` may be NULL, for a path that is as the mirror has it. */
static void add_pair(const struct change *old, const struct change *new,
                     enum snapshot_listing listing, struct changes *changes)
{
    const struct change *any = new ?: old;
    const struct node *before = old ? &old->after : &any->before;
    const struct node *after = new ? &new->after : &any->before;
    bool differs = !node_equal(before, after) || !(old && old->left_out) != !(new &&new->left_out);

    if (!differs && (listing == ONLY_DIFFERENCES || change_is_noop(any)))
        return;

    struct change *change =
        new ? snapshot_add(changes, new) : changes_add(changes, any->tree, any->path);
    change->before = *before;
    change->after = *after;
    change->signature = (struct signature){0};
}

void snapshot_compare(const struct changes *from, const struct changes *to,
                      enum snapshot_listing listing, struct changes *changes)
{
    const struct change *left_out = NULL;

    for (size_t i = 0, j = 0; i < from->count || j < to->count;) {
        const struct change *old = item_at(from, i), *new = item_at(to, j);
        int order = !old ? 1 : !new ? -1 : change_order(old, new);
        const struct change *any = order > 0 ? new : old;

        old = order <= 0 ? old : NULL;
        new = order >= 0 ? new : NULL;
        i += order <= 0;
        j += order >= 0;
        if (left_out && any->tree == left_out->tree && path_within(any->path, left_out->path))
            new = old;
        else if (new &&new->left_out)
            left_out = new;
        if (old || new)
            add_pair(old, new, listing, changes);
    }
}

void snapshot_update(struct changes *snapshot, const struct changes *changes)
{
    AUTO_CHANGES struct changes added = {0};

    CHANGES_FOREACH (change, changes) {
        struct change *item = changes_find(snapshot, change->tree, change->path);

        if (item)
            set_after(item, change);
        else
            item = snapshot_add(&added, change);
        if (change_is_noop(item) && !item->signature.inode)
            item->state = CHANGE_DROPPED;
    }
    changes_join(snapshot, &added);
    changes_prune(snapshot);
}

const char *snapshot_name_in_git_folder(const struct change *item)
{
    const char *nested = strstr(item->path, "/.git/");

    if (item->tree)
        return item->path;
    return text_after(item->path, ".git/") ?: nested ? nested + strlen("/.git/") : NULL;
}
