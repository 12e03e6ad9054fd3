#include "workspace/lineage.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/path.h"
#include "base/say.h"
#include "base/text.h"
#include "workspace/describe.h"
#include "workspace/git.h"

enum { LINEAGE_FORMAT = 1 };

static const char lineage_file[] = "lineage.json";

/* A key is "work/PATH" for what a person calls a file, and "TREE/PATH" for the rest. */
static char *key_of(const struct change *change)
{
    bool is_work = change->tree == 0 && change->git == GIT_NONE;
    json_auto_t *path = json_bytes(change->path);

    return is_work ? xformat("work/%s", json_string_value(path))
                   : xformat("%zu/%s", change->tree, json_string_value(path));
}

static char *name_of(const struct node *node)
{
    return xformat("%s %o %s", kind_name(node->kind), node->mode, node->hash.hex);
}

static json_t *versions_of(const struct merge *merge, const struct change *change)
{
    AUTO_FREE char *key = key_of(change);

    return json_object_get(merge->lineage, key);
}

static void add_entries(json_t *versions, const struct merge *seed, const struct change *index)
{
    AUTO_FREE char *folder = merge_git_folder(seed, index);
    AUTO_FREE char *file = path_join(seed->content.path, index->after.hash.hex);
    struct hash entries = git_index_entries(folder, file);

    if (*entries.hex)
        json_object_set_new(versions, entries.hex, json_true());
}

int lineage_write(const struct run *run, const struct merge *seed)
{
    json_t *paths = json_object();
    json_auto_t *document = json_pack("{si so}", "version", LINEAGE_FORMAT, "paths", paths);

    for (size_t i = 0; i < seed->changes.count; i++) {
        const struct change *change = &seed->changes.items[i];

        if (seed->steps[i].verdict != VERDICT_WRITE || change->git == GIT_OBJECT)
            continue;

        AUTO_FREE char *key = key_of(change), *name = name_of(&change->after);
        json_t *versions = json_copy(versions_of(seed, change)) ?: json_object();
        json_object_set_new(versions, name, json_true());
        if (change->git == GIT_INDEX && change->after.kind == KIND_FILE)
            add_entries(versions, seed, change);
        json_object_set_new(paths, key, versions);
    }
    return json_write_at(run->fd, lineage_file, document);
}

int lineage_read(const struct run *run, struct merge *merge)
{
    json_auto_t *document = NULL;

    if (json_read_at(run->fd, lineage_file, LINEAGE_FORMAT, &document) < 0 && errno != ENOENT)
        return fail_context("run %s", run->id);
    merge->lineage = json_incref(json_object_get(document, "paths"));
    return 0;
}

static bool is_among(const json_t *versions, const struct node *node)
{
    AUTO_FREE char *name = name_of(node);

    return json_object_get(versions, name);
}

bool lineage_has(const struct merge *merge, const struct change *change, const struct node *version)
{
    return is_among(versions_of(merge, change), version);
}

bool lineage_has_entries(const struct merge *merge, const struct change *change,
                         const struct hash *entries)
{
    return json_object_get(versions_of(merge, change), entries->hex);
}

static bool is_undone(const struct merge *merge, const char *path, const json_t *versions)
{
    if (changes_find(&merge->changes, 0, path))
        return false;

    AUTO_FD int dir = open_parent(merge->roots[0], path);
    struct node now = {0};
    struct stat status;
    if (dir >= 0 && node_read(dir, path_name(path), &now, &status) < 0)
        return false;
    return now.kind != KIND_DIR && is_among(versions, &now);
}

void lineage_tell_undone(const struct merge *merge)
{
    AUTO_STRV struct strv undone = {0};
    const char *key;
    json_t *versions;

    json_object_foreach (merge->lineage, key, versions) {
        json_auto_t *name = json_string(text_after(key, "work/"));
        AUTO_FREE char *path = json_to_bytes(name);

        if (path && is_undone(merge, path, versions))
            strv_take(&undone, take(&path));
    }

    AUTO_FREE char *names = name_some(&undone);
    if (undone.count)
        say("run %s undid what you applied from an earlier run; undo it yourself in %s", merge->id,
            names);
}
