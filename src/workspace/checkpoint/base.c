#include "workspace/checkpoint/base.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/checkpoint/applied.h"

static enum snapshot_kind source_of(const struct crossing *crossing)
{
    return crossing->direction == TO_BOX ? SNAPSHOT_HOST_BASE : SNAPSHOT_BOX_BASE;
}

static enum snapshot_kind target_of(const struct crossing *crossing)
{
    return crossing->direction == TO_BOX ? SNAPSHOT_BOX_BASE : SNAPSHOT_HOST_BASE;
}

static void examine_repositories(const struct crossing_entry *entry)
{
    const struct crossing *crossing = entry->crossing;
    const struct changes *changes = crossing->changes;
    AUTO_CHANGES struct changes moved_on = {0};

    CHANGES_FOREACH (change, changes) {
        struct repository_result *result = &entry->results[change_repository(changes, change)];

        if (!change_is_git_data(change) || change_is_noop(change))
            continue;
        result->is_held |= change->state != crossing->state;
        result->has_news = true;
        result->has_work |= !text_after(change_git_name(change), "refs/remotes/");
    }
    /* An undo refuses if the user has built on those refs, so there the base can always go back. */
    if (crossing->state != CHANGE_PENDING)
        snapshot_compare(crossing->from, &entry->history->now.of[source_of(crossing)],
                         ONLY_DIFFERENCES, &moved_on);
    CHANGES_FOREACH (item, &moved_on)
        entry->results[repository_of(changes, item)].is_held = true;
}

/* The base may have moved on since the changeset was made. If that conflicts, it stays. */
static void advance_file(struct crossing_entry *entry, const struct change *item)
{
    const struct crossing *crossing = entry->crossing;
    const struct content *content = &entry->history->content;
    const struct change *change = changes_find(crossing->changes, item->tree, item->path);
    struct node present = entry_present(entry, source_of(crossing), item), base = present;

    if (item->left_out || (change && change->state != crossing->state) ||
        !node_rebase(content, &item->before, &item->after, &base) || node_equal(&base, &present))
        return;
    entry_set(entry, source_of(crossing), item, base);
    if (!change) /* such as a sample hook: it is nothing that crosses */
        return;
    entry_set(entry, target_of(crossing), item, base);
    applied_note_file(entry, item);
    if (crossing->direction == TO_BOX) {
        struct node yours = entry_present(entry, SNAPSHOT_YOURS, item);

        entry_set(entry, SNAPSHOT_YOURS, item,
                  node_rebase(content, &item->before, &item->after, &yours) ? yours : item->after);
    }
}

static void advance_repository(struct crossing_entry *entry, size_t repository)
{
    const struct crossing *crossing = entry->crossing;
    const struct repository_result *result = &entry->results[repository];

    if (result->is_held || (crossing->state == CHANGE_PENDING && !result->has_news))
        return;
    entry_take_repository(entry, source_of(crossing), crossing->to, repository);
    if (!result->has_news)
        return;
    entry_take_repository(entry, target_of(crossing), crossing->to, repository);
    applied_note_repository(entry, repository);
    if (crossing->direction == TO_BOX && result->has_work)
        entry_take_repository(entry, SNAPSHOT_YOURS, crossing->to, repository);
}

static void entry_free(struct crossing_entry *entry)
{
    free(entry->results);
    snapshots_free(&entry->changes);
}

int base_advance(struct history *history, const struct crossing *crossing)
{
    const struct changes *layout = crossing->changes;
    SCOPED(entry_free)
    struct crossing_entry entry = {crossing, history,
                                   xalloc((layout->checkout_count + 1) * sizeof *entry.results)};
    AUTO_CHANGES struct changes differences = {0};

    examine_repositories(&entry);
    if (crossing->direction == TO_BOX)
        json_object_set_new(history->index, "synced", json_true());
    snapshot_compare(crossing->from, crossing->to, ONLY_DIFFERENCES, &differences);
    CHANGES_FOREACH (item, &differences)
        if (!repository_of(layout, item))
            advance_file(&entry, item);
    for (size_t number = 1; number <= layout->checkout_count; number++)
        if (changes_checkout(layout, number)->main == number)
            advance_repository(&entry, number);
    return history_move_bases(history, &entry.changes);
}

/* Adds what leads from one of the bases to the box's files, beneath the git folder `folder`. */
static bool list_git_files(const struct changes *base, const struct changes *box, size_t tree,
                           const char *folder, struct changes *changes)
{
    AUTO_CHANGES struct changes differences = {0};
    bool has_refs = false;

    snapshot_compare(base, box, ONLY_DIFFERENCES, &differences);
    CHANGES_FOREACH (item, &differences) {
        const char *name = item->tree == tree ? path_within(item->path, folder) : NULL;
        enum git_part part = name ? git_part_of(name, change_is_folder(item)) : GIT_NONE;

        has_refs |=
            !change_is_folder(item) && (part == GIT_REF || part == GIT_HEAD || part == GIT_STASH);
        if (part >= GIT_OBJECT && part <= GIT_STASH && !item->left_out)
            snapshot_add(changes, item);
    }
    return has_refs;
}

int base_adopt_git_folder(struct history *history, const struct changes *box, size_t tree,
                          const char *folder, bool force)
{
    AUTO_SNAPSHOTS struct snapshots changes = {0};
    const struct changes *now = history->now.of;

    if (list_git_files(&now[SNAPSHOT_BOX_BASE], box, tree, folder,
                       &changes.of[SNAPSHOT_BOX_BASE]) &&
        !force)
        return 0;
    list_git_files(&now[SNAPSHOT_HOST_BASE], box, tree, folder, &changes.of[SNAPSHOT_HOST_BASE]);
    return history_move_bases(history, &changes);
}
