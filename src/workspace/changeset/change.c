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

int change_order(const struct change *left, const struct change *right)
{
    if (left->tree != right->tree)
        return left->tree < right->tree ? -1 : 1;
    return path_compare(left->path, right->path);
}

static int by_tree_and_path(const void *left, const void *right)
{
    return change_order(left, right);
}

void changes_sort(struct changes *changes)
{
    size_t sorted = 1;

    while (sorted < changes->count &&
           change_order(&changes->items[sorted - 1], &changes->items[sorted]) <= 0)
        sorted++;
    if (sorted < changes->count)
        qsort(changes->items, changes->count, sizeof *changes->items, by_tree_and_path);
}

struct change *changes_find(const struct changes *changes, size_t tree, const char *path)
{
    struct change key = {tree, (char *)path};

    if (!changes->count)
        return NULL;
    return bsearch(&key, changes->items, changes->count, sizeof key, by_tree_and_path);
}

struct change *changes_find_git(const struct changes *changes, size_t checkout, const char *name)
{
    const struct checkout *place = changes_checkout(changes, checkout);
    AUTO_FREE char *path = path_join(place->folder, name);

    return changes_find(changes, place->tree, path);
}

/* A merge from the back, since most often a few join a great many. */
void changes_join(struct changes *changes, struct changes *more)
{
    size_t old = changes->count;

    if (!more->count)
        return;
    changes_sort(changes);
    changes_sort(more);
    CHANGES_FOREACH (change, more)
        append(changes, change);
    for (struct change *next = changes_end(changes); more->count;)
        *--next = old && change_order(&changes->items[old - 1], changes_end(more) - 1) > 0
                      ? changes->items[--old]
                      : more->items[--more->count];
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
        if (change->state == CHANGE_DROPPED && !change_is_direct(changes, change))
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

void changes_copy_layout(struct changes *changes, const struct changes *from)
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

bool changes_are_nested(const struct changes *changes, const struct change *outer,
                        const struct change *inner)
{
    return inner < changes_end(changes) && inner->tree == outer->tree &&
           path_within(inner->path, outer->path);
}

bool changes_tree_is_beside(const struct changes *changes, size_t tree)
{
    return text_is(changes->trees.items[tree], "/");
}

bool change_is_noop(const struct change *change)
{
    return !change->left_out && node_equal(&change->before, &change->after);
}

bool change_is_direct(const struct changes *changes, const struct change *change)
{
    return changes->is_direct && !changes_tree_is_beside(changes, change->tree);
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
    return change_is_pending(change) || change_is_direct(changes, change);
}

/* A new or removed folder is not listed if the changes inside it imply it. */
static bool is_implied(const struct changes *changes, const struct change *folder)
{
    if (!change_is_folder(folder) || folder->before.kind == folder->after.kind)
        return false;
    for (const struct change *inner = folder + 1; changes_are_nested(changes, folder, inner);
         inner++)
        if (is_current(changes, inner) && !change_is_noop(inner) &&
            (inner->sensitive || !folder->sensitive))
            return true;
    return false;
}

bool change_is_listed(const struct changes *changes, const struct change *change)
{
    if (!is_current(changes, change))
        return false;
    if (change->left_out || change->git == GIT_FOLDER)
        return !change_is_noop(change);
    if (change->tracking > TRACKING_STAGED && change_is_in_new_worktree(changes, change))
        return change->tracking == TRACKING_EDITED;
    if (change_is_noop(change) || (change->git == GIT_SUPPORT && !change->sensitive))
        return change_is_direct(changes, change);
    if (change->git == GIT_INDEX && !changes->is_direct) /* one that only follows HEAD is implied */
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

bool change_is_masked(const struct change *change)
{
    return json_object_get(change->details, "masked");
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

/* Changes as JSON */

static const char *const git_part_names[GIT_PART_COUNT] = {
    [GIT_NONE] = "",           [GIT_OBJECT] = "object", [GIT_BOOKKEEPING] = "note",
    [GIT_REF] = "ref",         [GIT_HEAD] = "head",     [GIT_INDEX] = "index",
    [GIT_STASH] = "stash",     [GIT_FOLDER] = "folder", [GIT_SUPPORT] = "support",
    [GIT_CONTROL] = "control", [GIT_OTHER] = "other",   [GIT_PROGRESS] = "progress",
};

static json_t *number_if_any(uint64_t number)
{
    return number ? json_integer((json_int_t)number) : NULL;
}

json_t *bytes_if_any(const char *bytes)
{
    return bytes ? json_bytes(bytes) : NULL;
}

json_t *node_encode(const struct node *node)
{
    if (node->kind == KIND_NONE)
        return NULL;
    return json_pack("{ss si sI ss}", "kind", kind_name(node->kind), "mode", (int)node->mode,
                     "size", (json_int_t)node->size, "hash", node->hash.hex);
}

static json_t *encode(const struct changes *changes, const struct change *change)
{
    return json_pack(
        "{so* so so* so* so* so* so* so* so* ss* so* so* so* so* so* sO*}", "tree",
        number_if_any(change->tree), "path", json_bytes(change->path), "before",
        node_encode(&change->before), "after", node_encode(&change->after), "time_ns",
        number_if_any((uint64_t)change->time_ns), "target", bytes_if_any(change->target), "partner",
        change->partner ? json_integer(change->partner - changes->items) : NULL, "sensitive",
        bytes_if_any(change->sensitive), "left_out", bytes_if_any(change->left_out), "git",
        change->git ? git_part_names[change->git] : NULL, "git_offset",
        number_if_any(change->git_offset), "tracking", number_if_any(change->tracking), "checkout",
        number_if_any(change->checkout), "ignored", number_if_any(change->ignored), "database",
        number_if_any(change->database), "details", change->details);
}

static json_t *encode_checkout(const struct checkout *checkout)
{
    return json_pack("{si so si si so* sb sb sb sO*}", "tree", (int)checkout->tree, "folder",
                     json_bytes(checkout->folder), "main", (int)checkout->main, "work_tree",
                     (int)checkout->work_tree, "work", bytes_if_any(checkout->work), "sha256",
                     checkout->format.is_sha256, "reftable", checkout->format.is_reftable, "new",
                     checkout->is_new, "history", checkout->history);
}

json_t *changes_encode_items(const struct changes *changes)
{
    json_t *items = json_array();

    CHANGES_FOREACH (change, changes)
        json_array_append_new(items, encode(changes, change));
    return items;
}

json_t *changes_encode(const struct changes *changes)
{
    json_t *items = changes_encode_items(changes), *checkouts = json_array();

    for (size_t i = 0; i < changes->checkout_count; i++)
        json_array_append_new(checkouts, encode_checkout(&changes->checkouts[i]));
    return json_pack("{so sb sI so so}", "trees", json_bytes_list(changes->trees.items), "live",
                     changes->is_direct, "unreadable", (json_int_t)changes->unreadable, "checkouts",
                     checkouts, "changes", items);
}

static size_t number(const json_t *object, const char *key)
{
    return (size_t)json_integer_value(json_object_get(object, key));
}

static bool flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static char *bytes(const json_t *object, const char *key)
{
    return json_to_bytes(json_object_get(object, key));
}

bool node_decode(const json_t *object, struct node *node)
{
    const char *hash = json_word(object, "hash");

    for (enum kind kind = KIND_FILE; kind <= KIND_LINK; kind++)
        if (text_is(json_word(object, "kind"), kind_name(kind)))
            node->kind = kind;
    node->mode = number(object, "mode") & ACCESSPERMS;
    node->size = number(object, "size");
    snprintf(node->hash.hex, sizeof node->hash.hex, "%s", hash);
    return !hash[strspn(hash, "0123456789abcdef")] && (!object || node->kind != KIND_NONE);
}

/* Some of these paths are given to git, which would follow a "..". */
static bool stays_beneath(const char *path)
{
    AUTO_FREE char *whole = xformat("/%s/", path);

    return *path != '/' && !strstr(whole, "/../");
}

static bool decode(const json_t *item, size_t tree_count, struct changes *changes)
{
    AUTO_FREE char *path = bytes(item, "path");
    struct change *change = changes_add(changes, number(item, "tree"), path ? path : "");
    size_t length = strlen(change->path);

    change->time_ns = json_integer_value(json_object_get(item, "time_ns"));
    change->target = bytes(item, "target");
    change->sensitive = bytes(item, "sensitive");
    change->left_out = bytes(item, "left_out");
    for (enum git_part part = GIT_NONE; part < GIT_PART_COUNT; part++)
        if (text_is(json_word(item, "git"), git_part_names[part]))
            change->git = part;
    change->git_offset = number(item, "git_offset");
    change->tracking = (enum tracking)number(item, "tracking");
    change->checkout = number(item, "checkout");
    change->ignored = flag(item, "ignored") ? strcspn(change->path, "/") /* as in version 1 */
                                            : number(item, "ignored");
    change->database = number(item, "database");
    change->details = json_incref(json_object_get(item, "details"));
    return node_decode(json_object_get(item, "before"), &change->before) &&
           node_decode(json_object_get(item, "after"), &change->after) && length &&
           stays_beneath(change->path) && change->tree < tree_count &&
           change->git_offset <= length && change->ignored <= length &&
           change->database <= length && change->tracking <= TRACKING_SHOWN &&
           change->checkout <= changes->checkout_count;
}

static bool decode_checkout(const json_t *item, struct changes *changes)
{
    AUTO_FREE char *folder = bytes(item, "folder"), *work = bytes(item, "work");
    struct checkout checkout = {
        number(item, "tree"),      folder, number(item, "main"),
        number(item, "work_tree"), work,   {flag(item, "sha256"), flag(item, "reftable")},
        flag(item, "new")};

    if (!folder || !stays_beneath(folder) || (work && !stays_beneath(work)) ||
        checkout.tree >= changes->trees.count || checkout.work_tree >= changes->trees.count ||
        checkout.main > changes->checkout_count + 1)
        return false;

    size_t added = changes_add_checkout(changes, &checkout);
    changes_checkout(changes, added)->history = json_incref(json_object_get(item, "history"));
    return true;
}

bool changes_decode_items(const json_t *items, size_t tree_count, struct changes *changes)
{
    for (size_t i = 0; i < json_array_size(items); i++)
        if (!decode(json_array_get(items, i), tree_count, changes))
            return false;
    return true;
}

bool changes_decode(const json_t *document, struct changes *changes)
{
    const json_t *items = json_object_get(document, "changes");
    const json_t *checkouts = json_object_get(document, "checkouts");

    json_to_strv(json_object_get(document, "trees"), &changes->trees);
    changes->is_direct = flag(document, "live");
    changes->unreadable = number(document, "unreadable");
    for (size_t i = 0; i < json_array_size(checkouts); i++)
        if (!decode_checkout(json_array_get(checkouts, i), changes))
            return false;
    if (!changes_decode_items(items, changes->trees.count, changes))
        return false;
    for (size_t i = 0; i < changes->count; i++) {
        const json_t *item = json_array_get(items, i);

        if (number(item, "partner") >= changes->count)
            return false;
        if (json_object_get(item, "partner"))
            changes->items[i].partner = &changes->items[number(item, "partner")];
    }
    return changes->trees.count <= CHANGE_TREES_MAX;
}
