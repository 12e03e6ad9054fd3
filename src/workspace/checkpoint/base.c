#include "workspace/checkpoint/base.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"

/* What a crossing did to one repository. */
struct repository_result {
    bool is_held;  /* some of its data has not crossed, or the base has moved on since */
    bool has_news; /* a value crossed, and not only another way to store the same ones */
    bool has_work; /* that was more than its remote branches */
};

struct advance {
    const struct crossing *crossing;
    struct history *history;
    struct repository_result *results; /* by the number of the repository */
    struct snapshots changes;
};

/* The repository whose refs, index or objects a snapshot's item is a file of, or 0. */
static size_t repository_of(const struct changes *layout, const struct change *item)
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

static void examine_repositories(const struct advance *job, const struct changes *moved_on)
{
    const struct changes *changes = job->crossing->changes;

    CHANGES_FOREACH (change, changes) {
        struct repository_result *result = &job->results[change_repository(changes, change)];

        if (!change_is_git_data(change) || change_is_noop(change))
            continue;
        result->is_held |= change->state != job->crossing->state;
        result->has_news = true;
        result->has_work |= !text_after(change_git_name(change), "refs/remotes/");
    }
    CHANGES_FOREACH (item, moved_on)
        job->results[repository_of(changes, item)].is_held = true;
}

/* Makes one snapshot take `item`'s state. */
static void take_item(struct advance *job, enum snapshot_kind kind, const struct change *item)
{
    const struct change *present =
        changes_find(&job->history->now.of[kind], item->tree, item->path);
    const struct change *old = changes_find(job->crossing->from, item->tree, item->path);
    struct change *change = snapshot_add(&job->changes.of[kind], item);

    change->before = present ? present->after : old ? old->before : item->before;
}

/* If the box has changed that file too, the user's edit is merged into the version without that. */
static int take_own_edit(struct advance *job, const struct change *item)
{
    struct content *content = &job->history->content;
    struct node merged = item->after;

    take_item(job, SNAPSHOT_OWN, item);

    struct change *own = changes_end(&job->changes.of[SNAPSHOT_OWN]) - 1;
    if (own->before.kind != KIND_FILE || item->before.kind != KIND_FILE ||
        item->after.kind != KIND_FILE || node_equal(&own->before, &item->before))
        return 0;

    int text = merge_text(content, &item->before, &item->after, &own->before, &merged);
    if (text == TEXT_CLEAN)
        own->after = merged;
    return text < 0 ? -1 : 0;
}

static int advance_file(struct advance *job, const struct change *item, enum snapshot_kind source,
                        enum snapshot_kind target)
{
    const struct change *change = changes_find(job->crossing->changes, item->tree, item->path);

    if (item->left_out || (change && change->state != job->crossing->state))
        return 0;
    take_item(job, source, item);
    if (!change) /* such as a sample hook: it is nothing that crosses */
        return 0;
    take_item(job, target, item);
    return job->crossing->direction == TO_BOX ? take_own_edit(job, item) : 0;
}

static char *key_of(const struct changes *layout, size_t repository)
{
    const struct checkout *checkout = changes_checkout(layout, repository);
    json_auto_t *folder = json_bytes(checkout->folder);

    return xformat("%zu/%s", checkout->tree, json_string_value(folder));
}

/* A member of the index, which is made if it is missing. */
static json_t *object_at(json_t *parent, const char *key)
{
    if (!json_object_get(parent, key))
        json_object_set_new(parent, key, json_object());
    return json_object_get(parent, key);
}

static bool takes_repository(const struct advance *job, size_t repository, enum snapshot_kind kind,
                             enum snapshot_kind source)
{
    const struct repository_result *result = &job->results[repository];

    if (result->is_held || (kind != source && !result->has_news))
        return false;
    if (kind != SNAPSHOT_OWN || result->has_work)
        return true;

    /* An editor's fetch must not keep an undo from taking back the box's commits. */
    AUTO_FREE char *key = key_of(job->crossing->changes, repository);
    return !json_object_get(json_object_get(job->history->index, "box_refs"), key);
}

/* Once the user has worked in a repository, an undo leaves it as it is, and must say so. */
static void note_refs(const struct advance *job)
{
    const struct changes *changes = job->crossing->changes;
    json_t *index = job->history->index;

    CHANGES_FOREACH (change, changes) {
        size_t repository = change_repository(changes, change);

        if (!change_is_git_value(change) || change_is_noop(change) ||
            job->results[repository].is_held || !job->results[repository].has_work)
            continue;

        AUTO_FREE char *key = key_of(changes, repository);
        json_t *moved = object_at(object_at(index, "box_refs"), key);
        json_auto_t *name = json_bytes(text_after(change_git_name(change), "refs/heads/")
                                           ?: change_git_name(change));
        if (job->crossing->direction == TO_BOX) {
            json_object_update(object_at(index, "kept_refs"), moved);
            json_object_del(object_at(index, "box_refs"), key);
        } else if (text_after(change_git_name(change), "refs/"))
            json_object_set_new(moved, json_string_value(name), json_true());
    }
}

static void advance_repositories(struct advance *job, enum snapshot_kind kind,
                                 enum snapshot_kind source)
{
    AUTO_CHANGES struct changes differences = {0};

    if (!job->crossing->changes->checkout_count)
        return;
    snapshot_compare(&job->history->now.of[kind], job->crossing->to, ONLY_DIFFERENCES,
                     &differences);
    CHANGES_FOREACH (item, &differences) {
        size_t repository = repository_of(job->crossing->changes, item);

        if (repository && !item->left_out && takes_repository(job, repository, kind, source))
            snapshot_add(&job->changes.of[kind], item);
    }
}

static int append_if_any(struct history *history, struct snapshots *changes)
{
    size_t count = 0;

    for (size_t kind = 0; kind < SNAPSHOTS; kind++) {
        changes_sort(&changes->of[kind]);
        count += changes->of[kind].count;
    }
    return count ? history_append(history, changes, NULL) : 0;
}

static void advance_free(struct advance *job)
{
    free(job->results);
    snapshots_free(&job->changes);
}

int base_advance(struct history *history, const struct crossing *crossing)
{
    bool to_box = crossing->direction == TO_BOX;
    enum snapshot_kind source = to_box ? SNAPSHOT_HOST_BASE : SNAPSHOT_BOX_BASE;
    enum snapshot_kind target = to_box ? SNAPSHOT_BOX_BASE : SNAPSHOT_HOST_BASE;
    const struct changes *now = history->now.of;
    SCOPED(advance_free)
    struct advance job = {crossing, history,
                          xalloc((crossing->changes->checkout_count + 1) * sizeof *job.results)};
    AUTO_CHANGES struct changes differences = {0}, moved_on = {0};

    snapshot_compare(crossing->from, crossing->to, ONLY_DIFFERENCES, &differences);
    snapshot_compare(crossing->from, &now[source], ONLY_DIFFERENCES, &moved_on);
    examine_repositories(&job, &moved_on);
    CHANGES_FOREACH (item, &differences)
        if (!repository_of(crossing->changes, item) &&
            !changes_find(&moved_on, item->tree, item->path) &&
            advance_file(&job, item, source, target) < 0)
            return -1;
    advance_repositories(&job, source, source);
    advance_repositories(&job, target, source);
    if (to_box)
        advance_repositories(&job, SNAPSHOT_OWN, source);
    note_refs(&job);
    if (!to_box && job.changes.of[target].count)
        json_object_set_new(history->index, "applied_ns", json_integer(file_time_now()));
    return append_if_any(history, &job.changes);
}

int base_rewind(struct history *history, const struct snapshots *then)
{
    AUTO_CHANGES struct changes synced = {0};
    AUTO_SNAPSHOTS struct snapshots changes = {0};
    bool has_git = false;

    snapshot_compare(&history->now.of[SNAPSHOT_OWN], &then->of[SNAPSHOT_OWN], ONLY_DIFFERENCES,
                     &synced);
    CHANGES_FOREACH (item, &synced)
        has_git |= snapshot_name_in_git_folder(item) != NULL;
    for (size_t kind = SNAPSHOT_BOX_BASE; kind < SNAPSHOTS; kind++) {
        AUTO_CHANGES struct changes differences = {0};

        snapshot_compare(&history->now.of[kind], &then->of[kind], ONLY_DIFFERENCES, &differences);
        CHANGES_FOREACH (item, &differences)
            if (changes_find(&synced, item->tree, item->path) ||
                (has_git && snapshot_name_in_git_folder(item)))
                snapshot_add(&changes.of[kind], item);
    }
    return append_if_any(history, &changes);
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
    return append_if_any(history, &changes);
}
