#include "workspace/checkpoint/applied.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

/* A member of the index, which is made if it is missing. */
static json_t *object_at(json_t *parent, const char *key)
{
    if (!json_object_get(parent, key))
        json_object_set_new(parent, key, json_object());
    return json_object_get(parent, key);
}

static void add_label(json_t *labels, const struct changes *layout, const struct change *change)
{
    AUTO_FREE char *label = change_label(layout, change);
    json_auto_t *key = json_bytes(label);

    json_object_set_new(labels, json_string_value(key), json_true());
}

static void note_time(const struct crossing_entry *entry)
{
    json_object_set_new(entry->history->index, "applied_ns", json_integer(file_time_now()));
}

/* The box's earlier work in the file, which a stash or another branch may keep away for now. */
static struct node with_absent_work(const struct content *content, const struct node *before,
                                    const struct node *after, const struct change *item)
{
    struct node whole = item->before, result = item->after;

    return node_rebase(content, before, after, &whole) &&
                   node_rebase(content, &item->before, &whole, &result)
               ? result
               : item->after;
}

void applied_note_file(struct crossing_entry *entry, const struct change *item)
{
    struct node before = entry_present(entry, SNAPSHOT_BEFORE, item);
    struct node after = entry_present(entry, SNAPSHOT_AFTER, item), result = item->after;

    if (entry->crossing->direction == TO_BOX) {
        if (!node_equal(&before, &after))
            return;
        before = item->after;
    } else {
        note_time(entry);
        if (!node_equal(&after, &item->before))
            result = with_absent_work(&entry->history->content, &before, &after, item);
        /* What the user has done there since the box's last change is not the box's to undo. */
        if (!node_rebase(&entry->history->content, &after, &item->before, &before))
            add_label(object_at(entry->history->index, "entangled"), entry->crossing->changes,
                      item);
    }
    entry_set(entry, SNAPSHOT_BEFORE, item, before);
    entry_set(entry, SNAPSHOT_AFTER, item, result);
}

static void note_box_work(struct crossing_entry *entry, size_t repository, json_t *work)
{
    const struct changes *changes = entry->crossing->changes;

    note_time(entry);
    if (json_object_get(work, "is_followed")) { /* its earlier commits now lie beneath the user's */
        json_object_update(object_at(entry->history->index, "entangled_refs"),
                           object_at(work, "refs"));
        json_object_clear(work);
    }
    if (!json_object_get(work, "refs"))
        entry_take_repository(entry, SNAPSHOT_BEFORE, entry->crossing->from, repository);

    json_t *refs = object_at(work, "refs");
    CHANGES_FOREACH (change, changes)
        if (change_is_git_value(change) && !change_is_noop(change) &&
            change_repository(changes, change) == repository && change->git != GIT_INDEX &&
            !text_after(change_git_name(change), "refs/remotes/"))
            add_label(refs, changes, change);
    entry_take_repository(entry, SNAPSHOT_AFTER, entry->crossing->to, repository);
}

void applied_note_repository(struct crossing_entry *entry, size_t repository)
{
    const struct checkout *checkout = changes_checkout(entry->crossing->changes, repository);
    json_auto_t *folder = json_bytes(checkout->folder);
    AUTO_FREE char *key = xformat("%zu/%s", checkout->tree, json_string_value(folder));
    json_t *work = object_at(object_at(entry->history->index, "git_work"), key);

    if (entry->crossing->direction == TO_HOST)
        note_box_work(entry, repository, work);
    else if (!json_object_get(work, "refs")) {
        entry_take_repository(entry, SNAPSHOT_BEFORE, entry->crossing->to, repository);
        entry_take_repository(entry, SNAPSHOT_AFTER, entry->crossing->to, repository);
    } else if (entry->results[repository].has_work)
        json_object_set_new(work, "is_followed", json_true());
}

static void list_labels(json_t *object, struct strv *labels)
{
    const char *key;
    json_t *unused;

    json_object_foreach (object, key, unused) {
        json_auto_t *label = json_string(key);

        strv_take(labels, json_to_bytes(label));
    }
}

void applied_list_entangled(const struct history *history, bool with_refs, struct strv *labels)
{
    list_labels(json_object_get(history->index, "entangled"), labels);
    if (with_refs)
        list_labels(json_object_get(history->index, "entangled_refs"), labels);
}

int applied_forget(struct history *history)
{
    AUTO_SNAPSHOTS struct snapshots changes = {0};

    if (history_load(history) < 0)
        return -1;
    snapshot_compare(&history->now.of[SNAPSHOT_AFTER], &history->now.of[SNAPSHOT_BEFORE],
                     ONLY_DIFFERENCES, &changes.of[SNAPSHOT_AFTER]);
    json_object_del(history->index, "git_work");
    json_object_del(history->index, "entangled");
    json_object_del(history->index, "entangled_refs");
    json_object_del(history->index, "applied_ns");
    return history_append(history, &changes, NULL);
}
