#include "workspace/change.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

struct change *changes_add(struct changes *changes, size_t tree, const char *path)
{
    changes->items = xgrow(changes->items, changes->count, sizeof *changes->items);
    changes->items[changes->count] =
        (struct change){tree, xstrdup(path), .is_pending = !changes->is_live};
    return &changes->items[changes->count++];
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

void change_free(struct change *change)
{
    free(change->path);
    free(change->target);
    free(change->sensitive);
    free(change->left_out);
}

void changes_free(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        change_free(&changes->items[i]);
    free(changes->items);
    strv_free(&changes->trees);
    *changes = (struct changes){0};
}

bool changes_nest(const struct changes *changes, const struct change *outer,
                  const struct change *inner)
{
    return inner < changes_end(changes) && inner->tree == outer->tree &&
           path_within(inner->path, outer->path);
}

static bool is_current(const struct changes *changes, const struct change *change)
{
    return change->is_pending || changes->is_live;
}

bool change_is_listed(const struct changes *changes, const struct change *change)
{
    enum kind before = change->before.kind, after = change->after.kind;

    if (!is_current(changes, change))
        return false;
    if (change->partner)
        return after != KIND_NONE || !is_current(changes, change->partner);
    if ((before == KIND_NONE && after == KIND_DIR) || (before == KIND_DIR && after == KIND_NONE))
        for (const struct change *inner = change + 1; changes_nest(changes, change, inner); inner++)
            if (is_current(changes, inner) && (inner->sensitive || !change->sensitive))
                return false;
    return true;
}

const char *change_name(const struct change *change)
{
    const struct node *before = &change->before, *after = &change->after;

    if (after->kind == KIND_NONE)
        return "deleted";
    if (before->kind == KIND_NONE)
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

bool change_is_git_data(const struct change *change)
{
    return change->git != GIT_NONE && !change->sensitive;
}

char *change_git_folder(const struct change *change)
{
    size_t length = change->git_offset;

    return xstrndup(change->path, length - (length && change->path[length - 1] == '/'));
}

char *change_label(const struct changes *changes, const struct change *change)
{
    return path_join(change->tree ? changes->trees.items[change->tree] : "", change->path);
}
