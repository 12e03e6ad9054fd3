/*
 * Sealing can be cut short anywhere and begun again. The upper folder is only read until the
 * changes are written and the plan is gone; from then on there is only clearing up to repeat.
 */
#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "workspace/classify.h"
#include "workspace/collect.h"
#include "workspace/live.h"
#include "workspace/shelf.h"

static int collect_overlay(const struct run *run, const struct plan *plan, size_t tree,
                           struct content *content, struct changes *changes)
{
    struct part_name name = part_name("upper", tree);
    AUTO_STRV struct strv names = {0};

    /* The box may have locked its top folder, whose mode is not a change that motte keeps. */
    if (fchmodat(run->fd, name.text, S_IRWXU, 0) < 0 || list_dir(run->fd, name.text, &names) < 0)
        return fail_errno("cannot open what the box wrote");
    if (!names.count && !plan->is_whole)
        return 0;

    AUTO_FD int upper = open_folder(run->fd, name.text);
    AUTO_FD int lower = upper < 0 ? -1 : open_folder(-1, plan->trees[tree].lower);
    if (lower < 0)
        return fail_errno("cannot open %s", plan->trees[tree].lower);
    if (content->fd < 0 && content_open(run, content) < 0)
        return -1;
    return collect(tree, upper, lower, plan->is_whole ? plan->written_ns : 0, content, changes);
}

/* Only what was masked is passed over: a new file is reported even if `hide` would match it. */
static int collect_live(const struct state *state, const struct run *run, const struct plan *plan,
                        size_t tree, struct changes *changes)
{
    json_auto_t *masked = json_object();
    struct scope scope = {plan->trees[tree].path, .skipped = masked};

    STRV_FOREACH (path, &plan->masked)
        json_object_set_new_nocheck(masked, path, json_true());
    if (fstat(state->fd, &scope.state) < 0)
        return fail_errno("cannot look at %s", state->path);
    return live_compare(&scope, run->fd, part_name("listing", tree).text, tree, changes);
}

static int find_changes(const struct state *state, const struct run *run, struct changes *changes)
{
    AUTO_PLAN struct plan plan = {0};
    AUTO_CONTENT struct content content = CONTENT_CLOSED;

    if (changes_are_written(run))
        return changes_read(run, changes);
    if (plan_read(run, &plan) < 0)
        return errno == ENOENT ? 0 : -1;
    changes->is_live = plan.is_live;
    for (size_t tree = 0; tree < plan.tree_count; tree++) {
        strv_add(&changes->trees, plan.trees[tree].path);
        if ((plan.is_live ? collect_live(state, run, &plan, tree, changes)
                          : collect_overlay(run, &plan, tree, &content, changes)) < 0)
            return -1;
    }
    if (changes->count && classify(&plan, plan.is_live ? NULL : &content, changes) < 0)
        return -1;
    return changes->count || changes->unreadable ? changes_write(run, changes) : 0;
}

static bool any_left_out(const struct changes *changes, size_t tree)
{
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].tree == tree && changes->items[i].left_out)
            return true;
    return false;
}

static int clear_up(const struct state *state, const struct run *run, const struct changes *changes)
{
    static const char *const parts[] = {"upper", "work", "listing"};

    if (plan_remove(run) < 0)
        return -1;
    if (remove_tree(run->fd, RUN_SCRATCH) < 0)
        return fail_errno("cannot remove the box's scratch space");
    for (size_t tree = 0; tree < WORKSPACE_TREES_MAX; tree++) {
        if (any_left_out(changes, tree) &&
            renameat(run->fd, part_name("upper", tree).text, run->fd,
                     part_name("left-out", tree).text) < 0 &&
            errno != ENOENT)
            return fail_errno("cannot keep what was left out");
        for (size_t i = 0; i < COUNT(parts); i++)
            if (remove_tree(run->fd, part_name(parts[i], tree).text) < 0)
                return fail_errno("cannot remove %s", part_name(parts[i], tree).text);
    }
    return shelf_drop_claims(state, run) < 0 ? -1 : changes_settle(state, run, changes);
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

    return json_pack("{so ss ss ss* so* so* so* so* ss* ss* so* so*}", "path",
                     label_of(changes, change), "change", change_name(change), "kind",
                     kind_name(kind), "hash", *after->hash.hex ? after->hash.hex : NULL, "size",
                     after->kind == KIND_FILE ? json_integer((json_int_t)after->size) : NULL,
                     "mode", has_mode ? json_sprintf("%04o", after->mode) : NULL, "from",
                     change->partner ? label_of(changes, change->partner) : NULL, "target",
                     change->target ? json_bytes(change->target) : NULL, "sensitive",
                     change->sensitive, "left_out", change->left_out, "ignored",
                     change->is_ignored ? json_true() : NULL, "git",
                     change_is_git_data(change) ? json_true() : NULL);
}

int workspace_seal(const struct state *state, const struct run *run, json_t **events)
{
    AUTO_CHANGES struct changes changes = {0};

    if (find_changes(state, run, &changes) < 0 || clear_up(state, run, &changes) < 0)
        return fail_context("cannot seal the changes of run %s", run->id);
    *events = allocated(json_array());
    for (size_t i = 0; i < changes.count; i++)
        if (!changes.items[i].partner || changes.items[i].after.kind != KIND_NONE)
            json_array_append_new(*events, file_event(&changes, &changes.items[i]));
    return 0;
}

int workspace_abandon(const struct state *state, const struct run *run)
{
    return clear_up(state, run, &(struct changes){0});
}
