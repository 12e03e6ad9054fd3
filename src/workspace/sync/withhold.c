#include "workspace/sync/withhold.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/draft.h"

#include <fcntl.h>

enum {
    LASTING_MS = 200, /* longer than a program takes to save a file */
    SECRET_BYTES_MIN = 8,
    ORIGINALS_MAX = 32, /* that a new file is compared with */
};

void withhold(struct change *item)
{
    free(take(&item->target));
    item->after = item->before;
    item->signature = (struct signature){0};
    item->left_out = item->left_out ?: xstrdup("it is withheld");
}

/* Adds each hidden path's name to the list of its folder. */
static void note_hidden(const struct sides *sides, const struct strv *hidden, json_t *folders)
{
    STRV_FOREACH (path, hidden) {
        int64_t unused;
        AUTO_FREE char *identity = file_identity(path, &unused), *folder = path_parent(path);

        if (identity)
            json_object_set_new(sides->withheld, identity, json_true());
        if (!json_object_get(folders, folder))
            json_object_set_new_nocheck(folders, folder, json_object());
        json_object_set_new_nocheck(json_object_get(folders, folder), path_name(path), json_true());
    }
}

static bool is_draft_of_any(const char *name, json_t *originals)
{
    const char *original;
    json_t *unused;

    json_object_foreach (originals, original, unused)
        if (is_draft_of(name, original))
            return true;
    return false;
}

static bool is_copy_of_any(const struct node *node, const struct strv *hidden)
{
    struct node original;
    struct stat status;

    for (size_t i = 0; node->kind == KIND_FILE && node->size >= SECRET_BYTES_MIN &&
                       i < hidden->count && i < ORIGINALS_MAX;
         i++)
        if (node_stat(AT_FDCWD, hidden->items[i], &original, &status) == 0 &&
            original.size == node->size) {
            AUTO_FREE char *folder = path_parent(hidden->items[i]);
            AUTO_FD int dir = open_folder(-1, folder);

            if (node_read(dir, path_name(hidden->items[i]), &original, &status) == 0 &&
                text_is(original.hash.hex, node->hash.hex))
                return true;
        }
    return false;
}

static void check_item(struct sides *sides, const struct strv *hidden, json_t *folders,
                       struct change *item, bool is_new)
{
    AUTO_FREE char *path = path_join(sides->plan.trees[item->tree].path, item->path);
    AUTO_FREE char *folder = path_parent(path);
    json_t *neighbours = json_object_get(folders, folder);
    int64_t changed_ns = 0;

    if (strv_has(&sides->plan.kept_out, path))
        return;

    AUTO_FREE char *identity = file_identity(path, &changed_ns);
    bool is_young = neighbours && is_new && item->after.kind == KIND_FILE &&
                    llabs(file_time_now() - changed_ns) < (int64_t)LASTING_MS * NS_PER_MS;
    if (identity && (is_draft_of_any(path_name(path), neighbours) ||
                     (is_new && is_copy_of_any(&item->after, hidden))))
        json_object_set_new(sides->withheld, identity, json_true());
    if (identity && json_object_get(sides->withheld, identity)) {
        json_auto_t *key = json_bytes(path);

        json_object_set_new(sides->withheld, json_string_value(key), json_true());
        item->left_out = xstrdup("it is a hidden file under another name");
    }
    if (!identity || is_young || item->left_out)
        withhold(item);
    if (is_young)
        watch_note_change(&sides->host.watch, folder);
}

void withhold_strays(struct sides *sides, const struct strv *hidden, struct changes *snapshot)
{
    json_auto_t *folders = json_object();

    note_hidden(sides, hidden, folders);
    CHANGES_FOREACH (item, snapshot) {
        const struct change *agreed =
            changes_find(&sides->history.now.of[SNAPSHOT_HOST_BASE], item->tree, item->path);
        const struct node *base = agreed ? &agreed->after : &item->before;

        if (!json_object_size(sides->withheld) || item->left_out || !item->after.kind)
            continue;
        /* A folder may have been replaced by a hidden one that looks the same. */
        if (item->after.kind == KIND_DIR || !node_equal(base, &item->after))
            check_item(sides, hidden, folders, item, !base->kind);
    }
}
