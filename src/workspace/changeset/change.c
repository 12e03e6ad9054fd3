#include "workspace/changeset/change.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

static struct change *append(struct changes *changes, const struct change *change)
{
    changes->items = xgrow(changes->items, changes->count, sizeof *changes->items);
    changes->items[changes->count] = *change;
    return &changes->items[changes->count++];
}

struct change *changes_add(struct changes *changes, size_t tree, const char *path)
{
    return append(changes, &(struct change){tree, xstrdup(path), .state = CHANGE_PENDING});
}

static int by_place(const void *left_item, const void *right_item)
{
    const struct change *left = left_item, *right = right_item;

    if (left->tree != right->tree)
        return left->tree < right->tree ? -1 : 1;
    return path_compare(left->path, right->path);
}

void changes_sort(struct changes *changes)
{
    if (changes->count)
        qsort(changes->items, changes->count, sizeof *changes->items, by_place);
}

struct change *changes_find(const struct changes *changes, size_t tree, const char *path)
{
    struct change key = {tree, (char *)path};

    if (!changes->count)
        return NULL;
    return bsearch(&key, changes->items, changes->count, sizeof key, by_place);
}

struct change *changes_find_git(const struct changes *changes, size_t checkout, const char *name)
{
    const struct checkout *place = changes_checkout(changes, checkout);
    AUTO_FREE char *path = path_join(place->folder, name);

    return changes_find(changes, place->tree, path);
}

void changes_join(struct changes *changes, struct changes *more)
{
    if (!more->count)
        return;
    CHANGES_FOREACH (change, more)
        append(changes, change);
    more->count = 0;
    changes_sort(changes);
}

static void change_free(struct change *change)
{
    free(change->path);
    free(change->target);
    free(change->sensitive);
    free(change->left_out);
    json_decref(change->details);
}

void changes_prune(struct changes *changes)
{
    size_t kept = 0;

    CHANGES_FOREACH (change, changes)
        if (change->state == CHANGE_DROPPED && !change_is_live(changes, change))
            change_free(change);
        else
            changes->items[kept++] = *change;
    changes->count = kept;
}

size_t changes_add_checkout(struct changes *changes, const struct checkout *checkout)
{
    changes->checkouts = xgrow(changes->checkouts, changes->checkout_count, sizeof *checkout);

    struct checkout *copy = &changes->checkouts[changes->checkout_count++];
    *copy = *checkout;
    copy->folder = xstrdup(checkout->folder);
    copy->work = checkout->work ? xstrdup(checkout->work) : NULL;
    copy->main = checkout->main ?: changes->checkout_count;
    copy->history = NULL;
    return changes->checkout_count;
}

void changes_copy_places(struct changes *changes, const struct changes *from)
{
    STRV_FOREACH (tree, &from->trees)
        strv_add(&changes->trees, tree);
    for (size_t i = 0; i < from->checkout_count; i++)
        changes_add_checkout(changes, &from->checkouts[i]);
}

void changes_free(struct changes *changes)
{
    CHANGES_FOREACH (change, changes)
        change_free(change);
    for (size_t i = 0; i < changes->checkout_count; i++) {
        free(changes->checkouts[i].folder);
        free(changes->checkouts[i].work);
        json_decref(changes->checkouts[i].history);
    }
    free(changes->items);
    free(changes->checkouts);
    strv_free(&changes->trees);
    *changes = (struct changes){0};
}

bool changes_nest(const struct changes *changes, const struct change *outer,
                  const struct change *inner)
{
    return inner < changes_end(changes) && inner->tree == outer->tree &&
           path_within(inner->path, outer->path);
}

bool changes_tree_is_beside(const struct changes *changes, size_t tree)
{
    return text_is(changes->trees.items[tree], "/");
}

bool change_is_void(const struct change *change)
{
    return !change->left_out && node_equal(&change->before, &change->after);
}

bool change_is_live(const struct changes *changes, const struct change *change)
{
    return changes->is_live && !changes_tree_is_beside(changes, change->tree);
}

static const struct checkout *new_worktree_of(const struct changes *changes,
                                              const struct change *change)
{
    const struct checkout *checkout =
        change->checkout ? changes_checkout(changes, change->checkout) : NULL;

    return checkout && checkout->is_new && checkout->main != change->checkout ? checkout : NULL;
}

bool change_is_beside(const struct changes *changes, const struct change *change)
{
    const struct checkout *worktree = new_worktree_of(changes, change);

    return changes_tree_is_beside(changes, worktree ? worktree->work_tree : change->tree);
}

bool change_is_in_new_worktree(const struct changes *changes, const struct change *change)
{
    return change->git == GIT_NONE && new_worktree_of(changes, change);
}

bool change_is_git_value(const struct change *change)
{
    return change->git == GIT_REF || change->git == GIT_HEAD || change->git == GIT_INDEX ||
           change->git == GIT_STASH;
}

bool change_is_git_data(const struct change *change)
{
    return change->git != GIT_NONE && change->git != GIT_CONTROL && change->git != GIT_OTHER;
}

size_t change_repository(const struct changes *changes, const struct change *change)
{
    return change->checkout ? changes_checkout(changes, change->checkout)->main : 0;
}

static bool is_current(const struct changes *changes, const struct change *change)
{
    return change_is_pending(change) || change_is_live(changes, change);
}

/* A folder that is made or removed is told of through what is in it. */
static bool is_implied(const struct changes *changes, const struct change *folder)
{
    if (!change_is_folder(folder) || folder->before.kind == folder->after.kind)
        return false;
    for (const struct change *inner = folder + 1; changes_nest(changes, folder, inner); inner++)
        if (is_current(changes, inner) && !change_is_void(inner) &&
            (inner->sensitive || !folder->sensitive))
            return true;
    return false;
}

bool change_is_listed(const struct changes *changes, const struct change *change)
{
    if (!is_current(changes, change))
        return false;
    if (change->left_out || change->git == GIT_FOLDER)
        return !change_is_void(change);
    if (change->tracking > TRACKING_STAGED && change_is_in_new_worktree(changes, change))
        return change->tracking == TRACKING_EDITED;
    if (change_is_void(change) || (change->git == GIT_SUPPORT && !change->sensitive))
        return change_is_live(changes, change);
    if (change->git == GIT_INDEX && !changes->is_live) /* one that only follows HEAD is implied */
        return change->sensitive || json_array_size(json_object_get(change->details, "staged"));
    if (change->partner)
        return change->after.kind != KIND_NONE || !is_current(changes, change->partner);
    return !is_implied(changes, change);
}

const char *change_name(const struct change *change)
{
    const struct node *before = &change->before, *after = &change->after;

    if (after->kind == KIND_NONE)
        return "deleted";
    if (before->kind == KIND_NONE && !json_object_get(change->details, "blob"))
        return change->partner ? "renamed" : "added";
    if (before->kind == after->kind && before->mode != after->mode && !change->left_out &&
        text_is(before->hash.hex, after->hash.hex))
        return "mode";
    return "modified";
}

bool change_is_folder(const struct change *change)
{
    return !node_has_content(&change->before) && !node_has_content(&change->after);
}

char *change_label(const struct changes *changes, const struct change *change)
{
    return path_join(change->tree ? changes->trees.items[change->tree] : "", change->path);
}

void change_set_detail(struct change *change, const char *key, json_t *value)
{
    change->details = change->details ?: allocated(json_object());
    json_object_set_new(change->details, key, value);
}
