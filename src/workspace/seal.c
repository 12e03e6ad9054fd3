/*
 * Sealing can be cut short anywhere and begun again. The upper folder is only read until the
 * changes are written and the plan is gone; from then on there is only clearing up to repeat.
 */
#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "workspace/gather.h"
#include "workspace/glimpse.h"
#include "workspace/shelf.h"

static int find_changes(const struct state *state, const struct run *run, struct changes *changes)
{
    AUTO_PLAN struct plan plan = {0};
    AUTO_CONTENT struct content content = CONTENT_CLOSED;

    if (changes_are_written(run))
        return changes_read(run, changes);
    if (plan_read(run, &plan) < 0)
        return errno == ENOENT ? 0 : -1;
    if (gather(state, run, &plan, &content, changes) < 0)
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
    glimpses_sweep(run->fd);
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
