/*
 * Finalizing a run: capturing its changes, then removing its layers. This can be interrupted
 * anywhere and started again. The upper folder is only read until the changeset is written and the
 * plan is gone, and after that only the clean-up is left to repeat.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "workspace/changeset/capture.h"
#include "workspace/checkpoint/derived.h"
#include "workspace/checkpoint/finish.h"
#include "workspace/store.h"

/* The changes matter more than the checkpoints. Without the base, they only include what has
 * crossed. */
static void open_history(const struct state *state, const struct run *run, struct history *history)
{
    if (faccessat(run->fd, RUN_CHECKPOINTS, F_OK, 0) == 0 &&
        (history_open(state, run, history) < 0 || history_load(history) < 0)) {
        say_error();
        history_close(history);
    }
}

static int find_changes(const struct state *state, const struct run *run,
                        const struct history *history, struct changeset *set)
{
    const struct changes *base = &history->now.of[SNAPSHOT_BOX_BASE];
    AUTO_PLAN struct plan plan = {0};
    struct capture_request request = {state,
                                      run,
                                      &plan,
                                      CHANGESET_DIR,
                                      .from = base->count ? base : NULL,
                                      .shared = base->count ? &history->content : NULL};

    if (!changeset_exists(run)) {
        if (plan_read(run->fd, &plan) < 0)
            return errno == ENOENT ? 0 : -1;
        if (capture(&request) < 0)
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

static void add_events(const struct changes *changes, bool is_applied, json_t *events)
{
    CHANGES_FOREACH (change, changes)
        if ((!change_is_noop(change) || change_is_direct(changes, change)) &&
            (!change->partner || change->after.kind != KIND_NONE)) {
            json_t *event = file_event(changes, change);

            if (is_applied)
                json_object_set_new(event, "applied", json_true());
            json_array_append_new(events, event);
        }
}

/* Adds the events of what was applied while the box ran. */
static int finish_history(struct history *history, json_t *events)
{
    AUTO_RUN struct run applied = RUN_CLOSED;
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;

    if (!history_version(history))
        return remove_tree(history->run->fd, RUN_CHECKPOINTS) < 0 ? fail_errno("cannot clean up")
                                                                  : 0;
    if (json_object_get(history->index, "applied_ns") &&
        (derived_open_applied(history, &applied) < 0 || changeset_open(&applied, &set) < 0))
        return -1;
    add_events(&set.changes, true, events);
    return history_finish(history);
}

int workspace_finalize(const struct state *state, const struct run *run, json_t **events)
{
    AUTO_HISTORY struct history history = HISTORY_CLOSED;
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    json_auto_t *found = allocated(json_array());

    open_history(state, run, &history);
    if (find_changes(state, run, &history, &set) < 0)
        return fail_context("cannot finalize the changes of run %s", run->id);
    if (history.fd >= 0 && finish_history(&history, found) < 0)
        say_problem("cannot keep the checkpoints of run %s: %s", run->id, error_text());
    if (clean_up(state, run, &set) < 0)
        return fail_context("cannot finalize the changes of run %s", run->id);
    add_events(&set.changes, false, found);
    *events = json_incref(found);
    return 0;
}

bool workspace_is_touched(const struct run *run)
{
    AUTO_STRV struct strv names = {0};

    for (size_t tree = 0; tree < WORKSPACE_TREES_MAX; tree++)
        if (list_dir(run->fd, tree_file_name("upper", tree).text, &names) < 0 && errno == EACCES)
            return true;
    return names.count;
}

int workspace_abandon(const struct state *state, const struct run *run)
{
    return clean_up(state, run, &CHANGESET_CLOSED);
}
