/*
 * Finalizing a run: capturing its changes, then removing its layers. This can be interrupted
 * anywhere and started again. The upper folder is only read until the changeset is written and the
 * plan is gone, and after that only the clean-up is left to repeat.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "workspace/changeset/capture.h"
#include "workspace/changeset/preview.h"
#include "workspace/store.h"

static int find_changes(const struct state *state, const struct run *run, struct changeset *set)
{
    AUTO_PLAN struct plan plan = {0};

    if (!changeset_exists(run)) {
        if (plan_read(run, &plan) < 0)
            return errno == ENOENT ? 0 : -1;
        if (capture(&(struct capture_request){state, run, &plan, CHANGESET_DIR}) < 0)
            return -1;
    }
    return changeset_open(run, set);
}

static bool any_left_out(const struct changes *changes, size_t tree)
{
    CHANGES_FOREACH (change, changes)
        if (change->tree == tree && change->left_out)
            return true;
    return false;
}

static int keep_left_out(const struct run *run, const struct changes *changes, size_t tree)
{
    bool is_beside = changes_tree_is_beside(changes, tree);

    if (any_left_out(changes, tree) &&
        renameat(run->fd, is_beside ? RUN_BESIDE : tree_file_name("upper", tree).text, run->fd,
                 is_beside ? LEFT_OUT_BESIDE : tree_file_name(LEFT_OUT, tree).text) < 0 &&
        errno != ENOENT)
        return fail_errno("cannot keep what was left out");
    return 0;
}

static int clean_up(const struct state *state, const struct run *run, const struct changeset *set)
{
    static const char *const parts[] = {"delta", "upper", "work", "listing"};

    if (plan_remove(run) < 0)
        return -1;
    previews_remove_stale(run->fd);
    for (size_t tree = 0; tree < set->changes.trees.count; tree++)
        if (keep_left_out(run, &set->changes, tree) < 0)
            return -1;
    if (set->fd < 0 && changeset_remove(run) < 0)
        return -1;
    if (remove_tree(run->fd, RUN_SCRATCH) < 0 || remove_tree(run->fd, RUN_BESIDE) < 0)
        return fail_errno("cannot remove the box's scratch space");
    for (size_t tree = 0; tree < WORKSPACE_TREES_MAX; tree++)
        for (size_t i = 0; i < COUNT(parts); i++)
            if (remove_tree(run->fd, tree_file_name(parts[i], tree).text) < 0)
                return fail_errno("cannot remove %s", tree_file_name(parts[i], tree).text);
    if (workspace_store_drop_claims(state, run) < 0)
        return -1;
    return changeset_has_pending(set) ? 0 : workspace_store_mark_closed(state, run);
}

static json_t *label_of(const struct changes *changes, const struct change *change)
{
    AUTO_FREE char *label = change_label(changes, change);

    return json_bytes(label);
}

static json_t *file_event(const struct changes *changes, const struct change *change)
{
    const struct node *after = &change->after;
    enum kind kind = after->kind != KIND_NONE ? after->kind : change->before.kind;
    bool has_mode = after->kind == KIND_FILE || after->kind == KIND_DIR;

    return json_pack("{so ss ss ss* so* so* so* so* so* so* so* so*}", "path",
                     label_of(changes, change), "change", change_name(change), "kind",
                     kind_name(kind), "hash", *after->hash.hex ? after->hash.hex : NULL, "size",
                     after->kind == KIND_FILE ? json_integer((json_int_t)after->size) : NULL,
                     "mode", has_mode ? json_sprintf("%04o", after->mode) : NULL, "from",
                     change->partner ? label_of(changes, change->partner) : NULL, "target",
                     bytes_if_any(change->target), "sensitive", bytes_if_any(change->sensitive),
                     "left_out", bytes_if_any(change->left_out), "ignored",
                     change->ignored ? json_true() : NULL, "git",
                     change_is_git_data(change) && !change->sensitive ? json_true() : NULL);
}

int workspace_finalize(const struct state *state, const struct run *run, json_t **events)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;

    if (find_changes(state, run, &set) < 0 || clean_up(state, run, &set) < 0)
        return fail_context("cannot finalize the changes of run %s", run->id);
    *events = allocated(json_array());
    CHANGES_FOREACH (change, &set.changes)
        if ((!change_is_noop(change) || change_is_direct(&set.changes, change)) &&
            (!change->partner || change->after.kind != KIND_NONE))
            json_array_append_new(*events, file_event(&set.changes, change));
    return 0;
}

int workspace_abandon(const struct state *state, const struct run *run)
{
    return clean_up(state, run, &CHANGESET_CLOSED);
}
