/*
 * Applying the changes of a live run, and taking them all back. Its commits are not signed: nobody
 * has reviewed them, or is there to unlock a key.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/apply/rewritten.h"
#include "workspace/apply/steps.h"
#include "workspace/apply/transaction.h"
#include "workspace/review/review.h"

static void list_waiting(const struct merge *merge, struct strv *waiting)
{
    CHANGES_FOREACH (change, merge->changes) {
        const struct merge_outcome *outcome = outcome_of(merge, change);
        AUTO_FREE char *label = change_label(merge->changes, change);
        const char *id = merge->set->id;

        if (outcome->decision == DECISION_SENSITIVE && change->git == GIT_PROGRESS)
            strv_add_once(waiting, "git is in the middle of a rebase or the like in the box, so "
                                   "the box's commits wait until that is over");
        else if (outcome->decision == DECISION_SENSITIVE && merge_is_reported(merge, change))
            strv_take(waiting,
                      xformat("%s is sensitive (%s), and waits for `motte apply %.*s --sensitive`",
                              label, change->sensitive, RUN_ID_LENGTH, id));
        else if (outcome->decision == DECISION_BLOCKED && outcome->why)
            strv_take(waiting, xformat("%s waits: %s; `motte apply %.*s` shows how to resolve that",
                                       label, outcome->why, RUN_ID_LENGTH, id));
        else if (outcome->decision == DECISION_LEFT_OUT)
            strv_take(waiting, xformat("%s waits: %s", label, change->left_out));
    }
}

/* The run's history keeps track of what has crossed, so the changeset's states are not stored. */
static int carry_out(struct merge *merge, const struct workspace_store *store,
                     const struct run *run, struct transaction *transaction)
{
    transaction->states = xstrdup("");
    if (steps_plan(merge, true, &transaction->steps) < 0)
        return -1;
    if (!steps_change_anything(&transaction->steps))
        return 0;
    return rewritten_write(store->fd, merge->rewritten) < 0
               ? -1
               : transaction_run(store, run, merge->set, transaction);
}

int review_apply_live(const struct state *state, const struct run *run, struct changeset *set,
                      struct strv *waiting)
{
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    AUTO_MERGE struct merge merge = MERGE_CLOSED;
    AUTO_TRANSACTION struct transaction transaction = {0};

    merge_open(&merge, set, &set->changes,
               (struct merge_options){.is_live = true, .moves_base = true, .has_synced = true});
    if (transaction_lock(state, run->workspace, &store) < 0 ||
        rewritten_read(store.fd, &merge.rewritten) < 0 || merge_open_trees(&merge) < 0 ||
        merge_select(&merge, &(struct selection){.ignored = true}) < 0 ||
        merge_decide(&merge) < 0 || carry_out(&merge, &store, run, &transaction) < 0)
        return -1;
    list_waiting(&merge, waiting);
    CHANGES_FOREACH (change, &set->changes)
        change->state = merge_state_after(&merge, change);
    return 0;
}

/*
 * Remote branches stay, since they only record what a fetch has found. A stash entry that the box
 * removed always comes back, since it may be the only copy of what the files then lose.
 */
static int decide_undo(struct merge *merge, const struct changeset *set, bool keeps_both,
                       bool takes_git, const struct strv *kept)
{
    merge_open(merge, set, &set->changes,
               (struct merge_options){.sensitive = true,
                                      .keeps_both = keeps_both,
                                      .by_content = true,
                                      .keeps_git = !takes_git});
    CHANGES_FOREACH (change, &set->changes) {
        AUTO_FREE char *label = change_label(&set->changes, change);

        if (!change_is_git_data(change) ? !strv_has(kept, label)
            : takes_git                 ? !text_after(change_git_name(change), "refs/remotes/")
                                        : change->git == GIT_STASH)
            outcome_of(merge, change)->decision = DECISION_WRITE;
    }
    return merge_open_trees(merge) < 0 ? -1 : merge_decide(merge);
}

static bool is_stuck(const struct merge *merge)
{
    CHANGES_FOREACH (change, merge->changes)
        if (decision_of(merge, change) >= DECISION_ON_BRANCH &&
            decision_of(merge, change) != DECISION_BLOCKED)
            return true;
    return false;
}

static int refuse_undo(const struct merge *merge, const char *name, bool keeps_both)
{
    merge_report_conflicts(merge, say_problem);
    if (keeps_both)
        return fail("nothing was undone");
    return fail("nothing was undone, because you have since worked on top of the box's changes; "
                "`motte undo %s "
                "--merge` takes back what it can, and keeps all of your work",
                name);
}

int review_undo_live(const struct state *state, const struct run *undo, const char *name,
                     bool keeps_both, const struct strv *kept)
{
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    AUTO_MERGE struct merge whole = MERGE_CLOSED, files = MERGE_CLOSED;
    AUTO_TRANSACTION struct transaction transaction = {0};
    struct merge *merge = &whole;

    if (transaction_lock(state, undo->workspace, &store) < 0 || changeset_open(undo, &set) < 0)
        return -1;
    snprintf(set.id, sizeof set.id, "%s", name);
    if (decide_undo(merge, &set, false, true, kept) < 0)
        return -1;
    if ((is_stuck(merge) || kept->count) && keeps_both) {
        bool takes_git = true;

        /* The box may have moved the user's part of a kept file into a commit or a stash. */
        CHANGES_FOREACH (change, &set.changes)
            takes_git &= !change_is_git_data(change) || change_is_noop(change) ||
                         (!kept->count && decision_of(merge, change) < DECISION_ON_BRANCH);
        if (decide_undo(merge = &files, &set, true, takes_git, kept) < 0)
            return -1;
        if (!takes_git)
            strv_add(&merge->warnings,
                     "git's branches and index were left as they are, since they may hold work of "
                     "yours; `git status` shows what was taken back, for you to commit");
    }
    if (is_stuck(merge))
        return refuse_undo(merge, name, keeps_both);
    if (carry_out(merge, &store, undo, &transaction) < 0)
        return -1;

    size_t count = merge_count(merge, DECISION_WRITE);
    say("undid %zu change%s of run %s", count, plural(count), name);
    merge_report_results(merge, &transaction.steps);
    return 0;
}
