#include "workspace/checkpoint/rewind.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/checkpoint/crossing.h"
#include "workspace/git/refs.h"

void rewind_free(struct rewind *rewind)
{
    changes_free(&rewind->target);
    snapshots_free(&rewind->bases);
    strv_free(&rewind->merged);
}

static void forget_syncs(const struct history *history, const struct snapshots *then,
                         const struct changes *synced, struct rewind *rewind)
{
    for (size_t kind = SNAPSHOT_BOX_BASE; kind <= SNAPSHOT_YOURS; kind++) {
        AUTO_CHANGES struct changes differences = {0};

        snapshot_compare(&history->now.of[kind], &then->of[kind], ONLY_DIFFERENCES, &differences);
        CHANGES_FOREACH (item, &differences) {
            const struct change *edit = changes_find(synced, item->tree, item->path);
            struct node base = item->before;

            if (snapshot_name_in_git_folder(item) ? edit || rewind->has_users_git
                                                  : edit && kind == SNAPSHOT_YOURS)
                snapshot_add(&rewind->bases.of[kind], item);
            else if (edit) /* what has been applied from the same file stays in the base */
                snapshot_add(&rewind->bases.of[kind], item)->after =
                    node_rebase(&history->content, &edit->after, &edit->before, &base)
                        ? base
                        : item->after;
        }
    }
}

static bool is_of_ref(const struct change *item, const char *ref)
{
    const char *name = snapshot_name_in_git_folder(item);

    return name && path_within(text_after(name, "logs/") ?: name, ref);
}

/* Whether the stash has only lost entries. One may be the last copy of what the files now lose. */
static bool has_popped(const struct content *content, const struct changes *later)
{
    CHANGES_FOREACH (item, later) {
        AUTO_FREE char *then = NULL, *now = NULL;

        if (text_is(snapshot_name_in_git_folder(item) ?: "", "logs/" GIT_STASH_REF) &&
            content_read(content, &item->before, CONTENT_SHOWN_MAX, &then, NULL) == 0 &&
            content_read(content, &item->after, CONTENT_SHOWN_MAX, &now, NULL) == 0 &&
            text_after(then, now))
            return true;
    }
    return false;
}

/* Remote branches only record what a fetch or a push has found, so they stay, with all objects. */
static void keep_remote_branches(const struct changes *present, struct changes *target)
{
    AUTO_CHANGES struct changes later = {0}, kept = {0};
    bool has_moved = false;

    snapshot_compare(target, present, ONLY_DIFFERENCES, &later);
    CHANGES_FOREACH (item, &later) {
        has_moved |= is_of_ref(item, "refs/remotes");
        if (is_of_ref(item, "refs/remotes") || (item->after.kind && is_of_ref(item, "objects")))
            snapshot_add(&kept, item);
    }
    if (has_moved)
        snapshot_update(target, &kept);
}

/* A file that cannot be merged stays as it is, and so does git once the user has worked with it. */
static void keep_syncs(const struct history *history, const struct changes *present,
                       const struct changes *synced, struct rewind *rewind)
{
    AUTO_CHANGES struct changes later = {0}, kept = {0};

    snapshot_compare(&rewind->target, present, ONLY_DIFFERENCES, &later);

    bool restores_stash = has_popped(&history->content, &later);
    CHANGES_FOREACH (item, &later) {
        const struct change *edit = changes_find(synced, item->tree, item->path);
        struct node merged = item->before;

        if (restores_stash && is_of_ref(item, GIT_STASH_REF))
            continue;
        if (rewind->has_users_git && snapshot_name_in_git_folder(item))
            snapshot_add(&kept, item);
        else if (edit) {
            bool is_clean = node_rebase(&history->content, &edit->before, &edit->after, &merged);

            snapshot_add(&kept, item)->after = is_clean ? merged : item->after;
            if (merged.kind != KIND_DIR)
                strv_add(&rewind->merged, item->path);
        }
    }
    /* The box may have reverted one of the user's edits since. */
    CHANGES_FOREACH (edit, synced) {
        const struct change *old = changes_find(&rewind->target, edit->tree, edit->path);
        const struct change *own =
            changes_find(&history->now.of[SNAPSHOT_YOURS], edit->tree, edit->path);
        struct node before = old ? old->after : own ? own->before : edit->after, merged = before;

        if (!changes_find(&later, edit->tree, edit->path) && !snapshot_name_in_git_folder(edit) &&
            node_rebase(&history->content, &edit->before, &edit->after, &merged)) {
            struct change *change = snapshot_add(&kept, edit);

            change->before = before;
            change->after = merged;
        }
    }
    changes_sort(&kept);
    snapshot_update(&rewind->target, &kept);
}

/* A file of the user's may lie in a folder that the box made after the checkpoint. */
static void keep_parents(const struct changes *present, struct changes *target)
{
    AUTO_CHANGES struct changes gone = {0}, kept = {0};

    snapshot_compare(target, present, WITH_SHARED, &gone);
    CHANGES_FOREACH (folder, &gone)
        for (const struct change *inner = folder + 1;
             !folder->before.kind && folder->after.kind == KIND_DIR &&
             changes_are_nested(&gone, folder, inner);
             inner++)
            if (inner->before.kind) {
                snapshot_add(&kept, folder);
                break;
            }
    snapshot_update(target, &kept);
}

int rewind_plan(const struct history *history, const json_t *checkpoint, bool is_live,
                const struct changes *present, struct rewind *rewind)
{
    AUTO_SNAPSHOTS struct snapshots then = {0};
    AUTO_CHANGES struct changes synced = {0};

    if (history_read_at(history, checkpoint, &then) < 0)
        return -1;
    rewind->target = then.of[SNAPSHOT_BOX];
    then.of[SNAPSHOT_BOX] = (struct changes){0};
    snapshot_compare(&then.of[SNAPSHOT_YOURS], &history->now.of[SNAPSHOT_YOURS], ONLY_DIFFERENCES,
                     &synced);
    CHANGES_FOREACH (item, &synced)
        rewind->has_users_git |=
            snapshot_name_in_git_folder(item) &&
            git_part_of(snapshot_name_in_git_folder(item), change_is_folder(item)) <= GIT_STASH;
    if (!is_live)
        forget_syncs(history, &then, &synced, rewind);
    else {
        keep_remote_branches(present, &rewind->target);
        if (synced.count)
            keep_syncs(history, present, &synced, rewind);
        keep_parents(present, &rewind->target);
    }
    return 0;
}
