#include "workspace/checkpoint/crossing.h"

#include "lib/base/path.h"
#include "workspace/apply/merge.h"

#include <string.h>

size_t repository_of(const struct changes *layout, const struct change *item)
{
    size_t found = 0, longest = 0;

    for (size_t number = 1; number <= layout->checkout_count; number++) {
        const struct checkout *checkout = changes_checkout(layout, number);
        const char *name =
            checkout->tree == item->tree ? path_within(item->path, checkout->folder) : NULL;

        if (!name || !*name || strlen(checkout->folder) < longest)
            continue;

        enum git_part part = git_part_of(name, change_is_folder(item));
        longest = strlen(checkout->folder);
        found = part >= GIT_OBJECT && part <= GIT_STASH ? checkout->main : 0;
    }
    return found;
}

struct node entry_present(const struct crossing_entry *entry, enum snapshot_kind kind,
                          const struct change *item)
{
    const struct change *present =
        changes_find(&entry->history->now.of[kind], item->tree, item->path);
    const struct change *old = changes_find(entry->crossing->from, item->tree, item->path);

    return present ? present->after : old ? old->before : item->before;
}

void entry_set(struct crossing_entry *entry, enum snapshot_kind kind, const struct change *item,
               struct node node)
{
    struct node present = entry_present(entry, kind, item);

    if (node_equal(&present, &node))
        return;

    struct change *change = changes_add(&entry->changes.of[kind], item->tree, item->path);
    change->before = present;
    change->after = node;
    change->time_ns = node_equal(&node, &item->after) ? item->time_ns : 0;
}

void entry_take_repository(struct crossing_entry *entry, enum snapshot_kind kind,
                           const struct changes *source, size_t repository)
{
    AUTO_CHANGES struct changes differences = {0};

    snapshot_compare(&entry->history->now.of[kind], source, ONLY_DIFFERENCES, &differences);
    CHANGES_FOREACH (item, &differences)
        if (!item->left_out && repository_of(entry->crossing->changes, item) == repository)
            snapshot_add(&entry->changes.of[kind], item);
}

bool node_rebase(const struct content *content, const struct node *old, const struct node *new,
                 struct node *node)
{
    struct node merged = *node;

    if (node_equal(node, old))
        *node = *new;
    if (node_equal(node, new) || node_equal(old, new))
        return true;
    if (old->kind != KIND_FILE || new->kind != KIND_FILE || node->kind != KIND_FILE ||
        merge_text(content, old, node, new, &merged) != TEXT_CLEAN)
        return false;
    merged.mode = old->mode == new->mode ? node->mode : new->mode;
    *node = merged;
    return true;
}
