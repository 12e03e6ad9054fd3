#include "workspace/changeset/changeset.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "workspace/changeset/lineage.h"
#include "workspace/changeset/migrate.h"
#include "workspace/git/program.h"
#include "workspace/mirror/index.h"
#include "workspace/review/review.h"
#include "workspace/store.h"

#include <string.h>

#define CHANGES_FILE "changes.json"
#define PENDING_FILE "pending.json"

int changeset_make(int dir, const char *path, const char *id, struct changeset *set)
{
    snprintf(set->id, sizeof set->id, "%s", id);
    set->fd = make_beneath(dir, path, S_IRWXU);
    if (set->fd < 0 || !(set->path = realpath(fd_path(set->fd).text, NULL)) ||
        content_open(set->fd, &set->content) < 0)
        return fail_errno("cannot open the changes of run %s", id);
    return 0;
}

void changeset_close(struct changeset *set)
{
    fd_close(&set->fd);
    free(take(&set->path));
    content_close(&set->content);
    changes_free(&set->changes);
    json_decref(take(&set->lineage));
}

static int write_pending(const struct changeset *set)
{
    const struct changes *changes = &set->changes;
    AUTO_FREE char *states = xalloc(changes->count + 1);
    json_int_t count = 0;

    CHANGES_FOREACH (change, changes) {
        states[change - changes->items] = (char)change->state;
        count += change_is_pending(change) && !change->ignored && change_is_listed(changes, change);
    }

    json_auto_t *document =
        json_pack("{si sI ss}", "version", CHANGESET_FORMAT, "count", count, "states", states);
    return json_write_at(set->fd, PENDING_FILE, document);
}

int changeset_write(const struct changeset *set)
{
    json_auto_t *document = changes_encode(&set->changes);

    json_object_set_new(document, "version", json_integer(CHANGESET_FORMAT));
    return write_pending(set) < 0 ? -1 : json_write_at(set->fd, CHANGES_FILE, document);
}

int changeset_read(struct changeset *set)
{
    json_auto_t *document = NULL, *pending = NULL;

    if (json_read_at(set->fd, CHANGES_FILE, CHANGESET_FORMAT, &document) < 0 ||
        json_read_at(set->fd, PENDING_FILE, CHANGESET_FORMAT, &pending) < 0)
        return fail_context("run %s", set->id);

    const char *states = json_word(pending, "states");
    errno = EBADMSG;
    if (!changes_decode(document, &set->changes) || strlen(states) != set->changes.count)
        return fail("run %s: " CHANGES_FILE " is damaged", set->id);
    CHANGES_FOREACH (change, &set->changes)
        change->state = (enum change_state)states[change - set->changes.items];
    return 0;
}

bool changeset_exists(const struct run *run)
{
    return faccessat(run->fd, CHANGESET_DIR "/" CHANGES_FILE, F_OK, 0) == 0 ||
           migration_is_due(run);
}

/* The lists go first, so that they never describe content that is gone. */
int changeset_remove(const struct run *run)
{
    AUTO_FD int dir = open_folder(run->fd, CHANGESET_DIR);

    if (dir >= 0 && (remove_tree(dir, CHANGES_FILE) < 0 || remove_tree(dir, PENDING_FILE) < 0 ||
                     remove_tree(run->fd, CHANGESET_DIR) < 0))
        return fail_errno("cannot drop the changes of run %s", run->id);
    return 0;
}

int changeset_open(const struct run *run, struct changeset *set)
{
    memcpy(set->id, run->id, sizeof set->id);
    git_search_path(run->workspace);
    if (migration_is_due(run) && migrate(run) < 0)
        return -1;
    if (!changeset_exists(run))
        return 0;
    return changeset_make(run->fd, CHANGESET_DIR, run->id, set) < 0 ? -1 : changeset_read(set);
}

int changeset_open_for_review(const struct run *run, struct changeset *set)
{
    if (changeset_open(run, set) < 0 || lineage_read(run, set) < 0)
        return -1;
    lineage_rebase(run, set);
    return 0;
}

bool changeset_has_pending(const struct changeset *set)
{
    CHANGES_FOREACH (change, &set->changes)
        if (change_is_pending(change) && change_is_listed(&set->changes, change))
            return true;
    return false;
}

int changeset_store_states(const struct state *state, const struct run *run,
                           const struct changeset *set)
{
    if (set->fd >= 0 && write_pending(set) < 0)
        return -1;
    futimens(run->fd, NULL); /* the server's retention counts from that */
    return changeset_has_pending(set) ? 0 : workspace_store_mark_closed(state, run);
}

static void mark_needed(json_t *needed, const struct changes *changes)
{
    CHANGES_FOREACH (change, changes)
        if (change->state != CHANGE_DROPPED) {
            json_object_set_new(needed, change->before.hash.hex, json_true());
            json_object_set_new(needed, change->after.hash.hex, json_true());
        }
}

void changeset_drop_content(const struct changeset *set, const struct changes *kept, size_t count)
{
    json_auto_t *needed = allocated(json_object());

    mark_needed(needed, &set->changes);
    for (size_t i = 0; i < count; i++)
        mark_needed(needed, &kept[i]);
    lineage_mark_needed(set, needed);
    CHANGES_FOREACH (change, &set->changes) {
        const char *hashes[] = {change->before.hash.hex, change->after.hash.hex};

        for (size_t i = 0; i < COUNT(hashes); i++)
            if (!json_object_get(needed, hashes[i]))
                unlinkat(set->content.fd, hashes[i], 0);
    }
}

int changeset_clear_scratch(const struct changeset *set)
{
    if (remove_tree(set->fd, "scratch") < 0 || mkdirat(set->fd, "scratch", S_IRWXU) < 0)
        return fail_errno("cannot make room in %s", set->path);
    return 0;
}

char *changeset_scratch(const struct changeset *set, const char *name)
{
    return xformat("%s/scratch/%s", set->path, name);
}

struct hash changeset_digest(const struct changeset *set)
{
    struct sha256_ctx digest;

    sha256_init(&digest);
    CHANGES_FOREACH (change, &set->changes)
        if (!change_is_beside(&set->changes, change)) /* those are known only at the end */
            index_digest_add(&digest, change->path, &change->after, change->after.hash.hex);
    return hash_finish(&digest);
}

struct hash changeset_pending_digest(const struct changeset *set)
{
    struct sha256_ctx digest;

    sha256_init(&digest);
    CHANGES_FOREACH (change, &set->changes) {
        if (!change_is_pending(change) || change_is_noop(change))
            continue;

        AUTO_FREE char *path = change_label(&set->changes, change);
        index_digest_add(&digest, path, &change->before, change->before.hash.hex);
        index_digest_add(&digest, path, &change->after, change->after.hash.hex);
    }
    return hash_finish(&digest);
}

int review_pending(const struct run *run, size_t *count)
{
    const char *file = migration_is_due(run) ? PENDING_FILE : CHANGESET_DIR "/" PENDING_FILE;
    json_auto_t *pending = NULL;

    if (json_read_at(run->fd, file, CHANGESET_FORMAT, &pending) < 0 && errno != ENOENT)
        return fail_context("run %s", run->id);
    *count = (size_t)json_integer_value(json_object_get(pending, "count"));
    return 0;
}
