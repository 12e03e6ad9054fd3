#include "workspace/changeset/lineage.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "workspace/changeset/collect.h"

enum { LINEAGE_FORMAT = 2 };

/* A key is "work/PATH" for an ordinary file of the workspace, and "TREE/PATH" for the rest. */
static char *key_of(const struct change *change)
{
    bool is_work = change->tree == 0 && change->git == GIT_NONE;
    json_auto_t *path = json_bytes(change->path);

    return is_work ? xformat("work/%s", json_string_value(path))
                   : xformat("%zu/%s", change->tree, json_string_value(path));
}

static json_t *versions_of(const struct changeset *set, const struct change *change)
{
    AUTO_FREE char *key = set->lineage ? key_of(change) : NULL;

    return key ? json_object_get(set->lineage, key) : NULL;
}

static struct node node_in(const json_t *version)
{
    struct node node = {0};

    return node_decode(json_object_get(version, "node"), &node) ? node : (struct node){KIND_OTHER};
}

/* The earlier run may be removed long before this one. */
static int keep_content(const struct changeset *from, const struct changeset *set, json_t *versions)
{
    for (size_t i = 0; i < json_array_size(versions); i++) {
        struct node node = node_in(json_array_get(versions, i));

        if (content_has(&from->content, &node) && !content_has(&set->content, &node) &&
            linkat(from->content.fd, node.hash.hex, set->content.fd, node.hash.hex, 0) < 0)
            return fail_errno("cannot keep the changes of run %s", from->id);
    }
    return 0;
}

int lineage_write(const struct run *run, const struct changeset *from, const struct changes *steps)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;

    if (changeset_make(run->fd, CHANGESET_DIR, run->id, &set) < 0 || lineage_read(run, &set) < 0)
        return -1;

    json_t *paths = json_incref(set.lineage) ?: json_object();
    json_auto_t *document = json_pack("{si so}", "version", LINEAGE_FORMAT, "paths", paths);
    CHANGES_FOREACH (step, steps) {
        if (change_is_noop(step))
            continue;

        AUTO_FREE char *key = key_of(step);
        json_t *versions =
            json_pack("[{ss so*}]", "run", from->id, "node", node_encode(&step->after));
        json_array_extend(versions, versions_of(&set, step) ?: versions_of(from, step));
        json_object_set_new(paths, key, versions);
        if (keep_content(from, &set, versions) < 0)
            return -1;
    }
    return json_write_at(run->fd, LINEAGE_FILE, document);
}

/* Version 1 has only the names "KIND MODE HASH", with no run and no content. */
static json_t *migrate_versions(json_t *names)
{
    json_t *versions = json_array(), *value;
    const char *name;

    json_object_foreach (names, name, value) {
        AUTO_STRV struct strv words = {0};

        strv_split(&words, name, " ");
        if (words.count >= 2)
            json_array_append_new(versions,
                                  text_is(words.items[0], "none")
                                      ? json_object()
                                      : json_pack("{s{ss si ss}}", "node", "kind", words.items[0],
                                                  "mode", (int)strtol(words.items[1], NULL, 8),
                                                  "hash", words.items[2] ?: ""));
    }
    return versions;
}

int lineage_read(const struct run *run, struct changeset *set)
{
    json_auto_t *document = NULL;
    const char *key;
    json_t *versions;

    if (json_read_at(run->fd, LINEAGE_FILE, LINEAGE_FORMAT, &document) < 0 && errno != ENOENT)
        return fail_context("run %s", run->id);
    set->lineage = json_incref(json_object_get(document, "paths"));
    json_object_foreach (set->lineage, key, versions)
        if (json_is_object(versions))
            json_object_set_new(set->lineage, key, migrate_versions(versions));
    return 0;
}

int lineage_add_undone(struct changeset *set, struct lower lower)
{
    AUTO_CHANGES struct changes added = {0};
    const char *key;
    json_t *versions;

    json_object_foreach (set->lineage, key, versions) {
        json_auto_t *name = json_string(text_after(key, "work/"));
        AUTO_FREE char *path = json_to_bytes(name);

        if (path && json_object_get(json_array_get(versions, 0), "run") &&
            !changes_find(&set->changes, 0, path) &&
            collect_unchanged(0, lower, path, &set->content, &added) < 0)
            return -1;
    }
    changes_join(&set->changes, &added);
    return 0;
}

/* The saved changes of a box (state/saved.h) lie one level deeper than a run. */
static int open_state_of(const struct run *run)
{
    const char *path = run_derived_name(run)                          ? "../../../../.."
                       : faccessat(run->fd, "run.json", F_OK, 0) == 0 ? "../.."
                                                                      : "../../..";

    return openat(run->fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* A new object with the keys of the changes that the user has applied from that run. */
static json_t *list_applied(const struct run *run, const char *id)
{
    AUTO_FD int state = open_state_of(run);
    AUTO_FREE char *path = run_folder(id);
    struct run earlier = {.fd = path ? open_folder(state, path) : -1, .workspace = run->workspace};
    AUTO_FD int folder = earlier.fd;
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    json_t *applied = allocated(json_object());

    snprintf(earlier.id, sizeof earlier.id, "%s", id);
    if (folder < 0 || changeset_open(&earlier, &set) < 0)
        return applied;
    CHANGES_FOREACH (change, &set.changes)
        if (change->state == CHANGE_APPLIED) {
            AUTO_FREE char *key = key_of(change);

            json_object_set_new(applied, key, json_true());
        }
    return applied;
}

static void rebase(const struct changeset *set, struct change *change, const json_t *version)
{
    struct node node = node_in(version);

    if (node.kind == KIND_OTHER || (node_has_content(&node) && !content_has(&set->content, &node)))
        return;
    change->before = node;
    if (change->partner) /* it may be no rename any more */
        change->partner = change->partner->partner = NULL;
    if (change->tracking == TRACKING_SHOWN)
        change->tracking = TRACKING_COMMITTED;
}

void lineage_rebase(const struct run *run, struct changeset *set)
{
    json_auto_t *applied = allocated(json_object()); /* by run */

    CHANGES_FOREACH (change, &set->changes) {
        json_t *versions = versions_of(set, change);
        AUTO_FREE char *key = versions ? key_of(change) : NULL;

        for (size_t i = 0; i < json_array_size(versions); i++) {
            const char *id = json_word(json_array_get(versions, i), "run");

            if (*id && !json_object_get(applied, id))
                json_object_set_new(applied, id, list_applied(run, id));
            if (json_object_get(json_object_get(applied, id), key)) {
                rebase(set, change, json_array_get(versions, i));
                while (json_array_remove(versions, i) == 0) /* older versions no longer matter */
                    continue;
            }
        }
    }
}

bool lineage_has(const struct changeset *set, const struct change *change,
                 const struct node *version)
{
    const json_t *versions = versions_of(set, change);

    for (size_t i = 0; i < json_array_size(versions); i++) {
        struct node node = node_in(json_array_get(versions, i));

        node.size = version->size; /* which version 1 does not have */
        if (node_equal(&node, version))
            return true;
    }
    return false;
}

void lineage_mark_needed(const struct changeset *set, json_t *needed)
{
    const char *key;
    json_t *versions;

    json_object_foreach (set->lineage, key, versions)
        for (size_t i = 0; i < json_array_size(versions); i++)
            json_object_set_new(needed, node_in(json_array_get(versions, i)).hash.hex, json_true());
}
