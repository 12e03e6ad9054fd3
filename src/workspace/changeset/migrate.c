#include "workspace/changeset/migrate.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "workspace/changeset/capture.h"

#include <string.h>
#include <sys/file.h>

enum { OLD_FORMAT = 1 };

static const char old_changes[] = "changes.json", old_pending[] = "pending.json";

bool migration_is_due(const struct run *run)
{
    return faccessat(run->fd, old_changes, F_OK, 0) == 0;
}

static int read_old(const struct run *run, struct changes *changes)
{
    json_auto_t *document = NULL, *pending = NULL;

    if (json_read_at(run->fd, old_changes, OLD_FORMAT, &document) < 0 ||
        (json_read_at(run->fd, old_pending, OLD_FORMAT, &pending) < 0 && errno != ENOENT))
        return -1;

    const char *waiting = json_word(pending, "waiting");
    if (!changes_decode(document, changes) || (pending && strlen(waiting) != changes->count))
        return fail("%s is damaged", old_changes);
    CHANGES_FOREACH (change, changes)
        if (!pending || waiting[change - changes->items] != '1')
            change->state = CHANGE_DROPPED;
    return 0;
}

/* Copied, since the collector may not link from a folder that it cannot write. */
static int keep(int old, const struct content *content, const struct node *node)
{
    struct node copy = *node;
    struct stat status;
    AUTO_FD int fd = node_has_content(node) ? open_regular(old, node->hash.hex, &status) : -1;

    if (fd >= 0 && !content_has(content, node) && content_keep_copy(content, fd, &copy) < 0)
        return fail_errno("cannot copy its changes");
    return 0;
}

static int load(const struct run *run, struct changeset *set)
{
    AUTO_CHANGES struct changes old = {0};
    AUTO_FD int content = open_folder(run->fd, "content");

    if (read_old(run, &old) < 0)
        return -1;
    changes_prune(&old);
    set->content.copies = true; /* what is added from now on comes from the user's own folder */
    CHANGES_FOREACH (stored, &old) {
        struct change *change = changes_add(&set->changes, stored->tree, stored->path);

        change->before = stored->before;
        change->after = stored->after;
        change->time_ns = stored->time_ns;
        change->target = take(&stored->target);
        change->left_out = take(&stored->left_out);
        if (keep(content, &set->content, &change->before) < 0 ||
            keep(content, &set->content, &change->after) < 0)
            return -1;
    }
    return 0;
}

/* The plan is gone too, but the changes say which paths it guarded. */
static void make_plan(const struct changes *old, struct plan *plan)
{
    STRV_FOREACH (path, &old->trees)
        if (plan->tree_count < WORKSPACE_TREES_MAX) {
            plan->trees[plan->tree_count].path = xstrdup(path);
            plan->trees[plan->tree_count++].lower = xstrdup(path);
        }
    CHANGES_FOREACH (change, old)
        if (change->sensitive && !change->git_offset && change->tree == 0 &&
            !change_is_folder(change) && !sensitive_reason(change->path, true) &&
            !is_dot_git(path_name(change->path))) {
            strv_take(&plan->guarded, path_join(old->trees.items[0], change->path));
            strv_add(&plan->reasons, change->sensitive);
        }
}

static bool any_pending(const struct changes *changes)
{
    CHANGES_FOREACH (change, changes)
        if (change_is_pending(change))
            return true;
    return false;
}

static int convert(const struct run *run)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    AUTO_PLAN struct plan plan = {0};

    if (read_old(run, &set.changes) < 0)
        return -1;
    if (!any_pending(&set.changes))
        return changeset_make(run->fd, CHANGESET_DIR, run->id, &set) < 0 ? -1
                                                                         : changeset_write(&set);
    make_plan(&set.changes, &plan);
    return capture(&(struct capture_request){NULL, run, &plan, CHANGESET_DIR, .load = load});
}

int migration_clear(const struct run *run)
{
    if (remove_tree(run->fd, old_changes) < 0 || remove_tree(run->fd, old_pending) < 0 ||
        remove_tree(run->fd, "content") < 0)
        return fail_errno("cannot remove the old changes of run %s", run->id);
    return 0;
}

int migrate(const struct run *run)
{
    AUTO_FD int lock = open_beneath(run->fd, old_changes, O_RDONLY, 0);

    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0 || !migration_is_due(run))
        return 0; /* another motte has just done it */
    if (remove_tree(run->fd, CHANGESET_DIR) < 0 || convert(run) < 0)
        return fail_context("cannot migrate the changes of run %s, which motte 0.1.0 stored",
                            run->id);
    return migration_clear(run);
}
