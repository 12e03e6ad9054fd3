/* A deletion and an addition with the same content are a rename. */
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "workspace/changeset/capture.h"

/*
 * What the two halves of a rename have in common, or NULL for a change that is never one. They are
 * shown and applied as one, so neither may be ignored: moving a file out of sight is a deletion.
 */
static char *rename_key(const struct change *change, const struct node *node, bool by_name)
{
    if (!node_has_content(node) || !node->size || !*node->hash.hex || change->git != GIT_NONE ||
        change->partner || change->ignored || change->database)
        return NULL;
    return xformat("%s %d %zu %zu %s", node->hash.hex, node->kind, change->tree, change->checkout,
                   by_name ? path_name(change->path) : "");
}

/* For each key, the numbers of the deletions that have it, the first last. */
static json_t *group_deletions(const struct changes *changes, bool by_name)
{
    json_t *groups = allocated(json_object());

    for (size_t i = changes->count; i-- > 0;) {
        const struct change *change = &changes->items[i];
        AUTO_FREE char *key = rename_key(change, &change->before, by_name);

        if (!key || change->after.kind != KIND_NONE)
            continue;
        if (!json_object_get(groups, key))
            json_object_set_new_nocheck(groups, key, json_array());
        json_array_append_new(json_object_get(groups, key), json_integer((json_int_t)i));
    }
    return groups;
}

static void attach(struct change *half, struct change *other)
{
    half->partner = other;
    if (other->sensitive && !half->sensitive)
        half->sensitive = xstrdup(other->sensitive);
}

static void pair(struct changes *changes, bool by_name)
{
    json_auto_t *groups = group_deletions(changes, by_name);

    for (size_t i = 0; i < changes->count; i++) {
        struct change *change = &changes->items[i];
        AUTO_FREE char *key = rename_key(change, &change->after, by_name);
        json_t *sources = key ? json_object_get(groups, key) : NULL;
        size_t count = json_array_size(sources);

        if (!count || change->before.kind != KIND_NONE)
            continue;

        struct change *source =
            &changes->items[json_integer_value(json_array_get(sources, count - 1))];
        json_array_remove(sources, count - 1);
        attach(change, source);
        attach(source, change);
    }
}

/* Among equal files, those that kept their name go together. */
void renames_pair(struct changes *changes)
{
    pair(changes, true);
    pair(changes, false);
}
