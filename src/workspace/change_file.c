/* changes.json and pending.json. What is read back is checked before any of it names a file. */
#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/text.h"
#include "workspace/change.h"
#include "workspace/content.h"
#include "workspace/plan.h"
#include "workspace/review.h"
#include "workspace/shelf.h"

enum { CHANGES_FORMAT = 1 };

static const char changes_file[] = "changes.json", pending_file[] = "pending.json";
static const char *const git_part_names[] = {"",      "object", "ref",  "packed-refs", "head",
                                             "index", "note",   "lock", "control"};

static json_t *encode_node(const struct node *node)
{
    if (node->kind == KIND_NONE)
        return NULL;
    return json_pack("{ss si sI ss}", "kind", kind_name(node->kind), "mode", (int)node->mode,
                     "size", (json_int_t)node->size, "hash", node->hash.hex);
}

static json_t *encode(const struct changes *changes, const struct change *change)
{
    json_t *item = json_pack("{si so so* so* so* ss* ss* so*}", "tree", (int)change->tree, "path",
                             json_bytes(change->path), "before", encode_node(&change->before),
                             "after", encode_node(&change->after), "target",
                             change->target ? json_bytes(change->target) : NULL, "sensitive",
                             change->sensitive, "left_out", change->left_out, "ignored",
                             change->is_ignored ? json_true() : NULL);

    if (change->time_ns)
        json_object_set_new(item, "time_ns", json_integer(change->time_ns));
    if (change->partner)
        json_object_set_new(item, "partner", json_integer(change->partner - changes->items));
    if (change->git != GIT_NONE) {
        json_object_set_new(item, "git", json_string(git_part_names[change->git]));
        json_object_set_new(item, "git_offset", json_integer((json_int_t)change->git_offset));
    }
    return item;
}

static size_t number(const json_t *object, const char *key)
{
    return (size_t)json_integer_value(json_object_get(object, key));
}

static bool decode_node(const json_t *object, struct node *node)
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

static bool decode(const json_t *item, struct changes *changes)
{
    AUTO_FREE char *path = json_to_bytes(json_object_get(item, "path"));
    struct change *change = changes_add(changes, number(item, "tree"), path ? path : "");

    change->is_pending = false;
    change->target = json_to_bytes(json_object_get(item, "target"));
    change->sensitive = json_to_bytes(json_object_get(item, "sensitive"));
    change->left_out = json_to_bytes(json_object_get(item, "left_out"));
    change->is_ignored = json_is_true(json_object_get(item, "ignored"));
    change->time_ns = json_integer_value(json_object_get(item, "time_ns"));
    change->git_offset = number(item, "git_offset");
    for (enum git_part part = GIT_NONE; part <= GIT_CONTROL; part++)
        if (text_is(json_word(item, "git"), git_part_names[part]))
            change->git = part;
    return decode_node(json_object_get(item, "before"), &change->before) &&
           decode_node(json_object_get(item, "after"), &change->after) && *change->path &&
           change->tree < changes->trees.count && change->git_offset <= strlen(change->path) &&
           (change->after.kind != KIND_LINK || change->target || change->left_out);
}

static bool decode_all(const json_t *document, struct changes *changes)
{
    const json_t *items = json_object_get(document, "changes");

    json_to_strv(json_object_get(document, "trees"), &changes->trees);
    changes->is_live = json_is_true(json_object_get(document, "live"));
    changes->unreadable = number(document, "unreadable");
    for (size_t i = 0; i < json_array_size(items); i++)
        if (!decode(json_array_get(items, i), changes))
            return false;
    for (size_t i = 0; i < changes->count; i++) {
        const json_t *item = json_array_get(items, i);

        if (number(item, "partner") >= changes->count)
            return false;
        if (json_object_get(item, "partner"))
            changes->items[i].partner = &changes->items[number(item, "partner")];
    }
    return changes->trees.count <= WORKSPACE_TREES_MAX;
}

/* Leaves *document NULL if there is no such file. */
static int read_optional(const struct run *run, const char *name, json_t **document)
{
    if (json_read_at(run->fd, name, CHANGES_FORMAT, document) < 0 && errno != ENOENT)
        return fail_context("run %s", run->id);
    return 0;
}

int changes_read(const struct run *run, struct changes *changes)
{
    json_auto_t *document = NULL, *pending = NULL;

    if (read_optional(run, changes_file, &document) < 0 ||
        (document && read_optional(run, pending_file, &pending) < 0))
        return -1;

    const char *waiting = json_word(pending, "waiting");
    if (!decode_all(document, changes) || (pending && strlen(waiting) != changes->count))
        return fail("run %s: %s is damaged", run->id, changes_file);
    for (size_t i = 0; pending && i < changes->count; i++)
        changes->items[i].is_pending = waiting[i] == '1';
    return 0;
}

static bool any_pending(const struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].is_pending)
            return true;
    return false;
}

static int write_pending(const struct run *run, const struct changes *changes)
{
    AUTO_FREE char *waiting = xalloc(changes->count + 1);
    json_int_t count = 0;

    for (size_t i = 0; i < changes->count; i++) {
        waiting[i] = changes->items[i].is_pending ? '1' : '0';
        count += change_is_listed(changes, &changes->items[i]);
    }

    json_auto_t *document =
        json_pack("{si sI ss}", "version", CHANGES_FORMAT, "count", count, "waiting", waiting);
    return json_write_at(run->fd, pending_file, document);
}

int changes_write(const struct run *run, const struct changes *changes)
{
    json_t *items = json_array();
    json_auto_t *document =
        json_pack("{si so sb sI so}", "version", CHANGES_FORMAT, "trees",
                  json_bytes_list(changes->trees.items), "live", changes->is_live, "unreadable",
                  (json_int_t)changes->unreadable, "changes", items);

    for (size_t i = 0; i < changes->count; i++)
        json_array_append_new(items, encode(changes, &changes->items[i]));
    if (any_pending(changes) && write_pending(run, changes) < 0)
        return -1;
    return json_write_at(run->fd, changes_file, document);
}

bool changes_are_written(const struct run *run)
{
    return faccessat(run->fd, changes_file, F_OK, 0) == 0;
}

int changes_settle(const struct state *state, const struct run *run, const struct changes *changes)
{
    if (any_pending(changes))
        return write_pending(run, changes);
    if (remove_tree(run->fd, pending_file) < 0 || remove_tree(run->fd, CONTENT_DIR) < 0)
        return fail_errno("cannot drop the changes of run %s", run->id);
    for (size_t tree = 0; tree < changes->trees.count; tree++)
        if (remove_tree(run->fd, part_name("left-out", tree).text) < 0)
            return fail_errno("cannot drop the changes of run %s", run->id);
    return shelf_mark_closed(state, run);
}

int review_pending(const struct run *run, size_t *count)
{
    json_auto_t *pending = NULL;

    if (read_optional(run, pending_file, &pending) < 0)
        return -1;
    *count = number(pending, "count");
    return 0;
}
