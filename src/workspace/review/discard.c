/* `motte discard`. It must work on a full disk, and on changes that cannot be read. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/apply/transaction.h"
#include "workspace/changeset/migrate.h"
#include "workspace/plan.h"
#include "workspace/review/last_diff.h"
#include "workspace/review/review.h"

/* What was applied can still be undone, so only the content of the rest goes. */
static int drop_pending(const struct state *state, const struct run *run, size_t applies)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    AUTO_FREE struct changes *kept = xalloc(applies * sizeof *kept);
    int result = changeset_open(run, &set);

    for (size_t i = 0; i < applies && result == 0; i++) {
        AUTO_TRANSACTION struct transaction applied = {0};

        result = applied_read(run, i + 1, &applied);
        kept[i] = applied.steps;
        applied.steps = (struct changes){0};
    }
    CHANGES_FOREACH (change, &set.changes)
        if (change_is_pending(change) && !change_is_noop(change))
            change->state = CHANGE_DROPPED;
    if (result == 0 && (result = changeset_store_states(state, run, &set)) == 0)
        changeset_drop_content(&set, kept, applies);
    for (size_t i = 0; i < applies; i++)
        changes_free(&kept[i]);
    return result;
}

static int drop_all(const struct state *state, const struct run *run)
{
    if (migration_clear(run) < 0 || (!run->end && workspace_abandon(state, run) < 0) ||
        changeset_remove(run) < 0)
        return -1;
    return workspace_store_mark_closed(state, run);
}

static int drop_left_out(const struct run *run)
{
    for (size_t tree = 0; tree < WORKSPACE_TREES_MAX; tree++)
        if (remove_tree(run->fd, tree_file_name(LEFT_OUT, tree).text) < 0)
            return fail_errno("cannot drop the changes of run %s", run->id);
    if (remove_tree(run->fd, LEFT_OUT_BESIDE) < 0)
        return fail_errno("cannot drop the changes of run %s", run->id);
    return 0;
}

int review_discard(const struct state *state, const struct run *run)
{
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    AUTO_STRV struct strv open = {0};
    size_t count = 0;

    if (transaction_lock(state, run->workspace, &store) < 0 ||
        workspace_open_runs(state, run->workspace, &open) < 0)
        return -1;
    (void)review_pending(run, &count);

    size_t applies = applied_count(run);
    bool has_any = count || strv_has(&open, run->id);
    if (has_any && (drop_left_out(run) < 0 ||
                    (applies ? drop_pending(state, run, applies) : drop_all(state, run)) < 0))
        return -1;
    last_diff_forget(state, store.fd, run);
    if (count)
        say("discarded %zu change%s of run %s", count, plural(count), run->id);
    else if (has_any)
        say("discarded what run %s had left", run->id);
    else
        say("run %s has no pending changes", run->id);
    return 0;
}
