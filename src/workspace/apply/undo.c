/*
 * `motte undo`. The steps of an apply, reversed, are changes like any others: they are merged with
 * whatever the user has done since, and land in a transaction of their own.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/apply/apply.h"
#include "workspace/apply/steps.h"
#include "workspace/apply/times.h"
#include "workspace/apply/transaction.h"
#include "workspace/review/review.h"

/* An object of Git LFS stays, as git's own do: a later commit may have come to need it. */
static void want_all(const struct merge *merge)
{
    CHANGES_FOREACH (change, merge->changes) {
        bool is_object = change->git == GIT_SUPPORT && text_after(change_git_name(change), "lfs/");

        outcome_of(merge, change)->verdict = is_object ? VERDICT_NEEDLESS : VERDICT_WRITE;
    }
}

int review_undo(const struct state *state, const struct run *run)
{
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    AUTO_TRANSACTION struct transaction applied = {0}, undo = {0};
    AUTO_MERGE struct merge merge = MERGE_CLOSED;

    if (transaction_lock(state, run->workspace, &store) < 0)
        return -1;
    undo.undoes = applied_count(run);
    if (!undo.undoes)
        return fail("run %s has no apply to undo", run->id);
    if (changeset_open(run, &set) < 0 || applied_read(run, undo.undoes, &applied) < 0)
        return -1;
    steps_reverse(&applied.steps);
    merge_open(&merge, &set, &applied.steps,
               (struct merge_options){.sensitive = true, .is_undo = true});
    want_all(&merge);
    if (apply_open_trees(&merge) < 0 || merge_judge(&merge) < 0)
        return -1;
    if (merge_count(&merge, VERDICT_CONFLICT)) {
        merge_tell_conflicts(&merge, say_problem);
        return fail(
            "nothing was undone, since that would lose your later work; switch back, unstage "
            "or take that work back first, or use `git revert` for commits");
    }
    times_choose(&merge);
    undo.supersedes = applied.supersedes;
    undo.states = take(&applied.states);
    for (char *letter = undo.states; *letter; letter++)
        *letter = *letter == '.' ? '.' : CHANGE_PENDING;
    if (steps_plan(&merge, true, &undo.steps) < 0 || transaction_run(&store, run, &set, &undo) < 0)
        return -1;
    say("took back %s apply of run %s; its changes are pending again",
        undo.undoes > 1 ? "the latest" : "the", run->id);
    strv_free(&merge.notes);
    apply_tell_results(&merge, &undo.steps);
    if (undo.undoes > 1)
        say("`motte undo %s` takes back the one before it", run->id);
    return 0;
}

int review_find_applied(const struct state *state, const char *workspace, struct run *run)
{
    AUTO_STRV struct strv ids = {0};
    const char *found = NULL;
    int64_t latest = 0;

    if (workspace_recover(state, workspace) < 0 || run_list(state, &ids) < 0)
        return -1;
    STRV_FOREACH (id, &ids) {
        AUTO_RUN struct run other = RUN_CLOSED;
        int64_t time = run_open(state, id, &other) == 0 && text_is(other.workspace, workspace)
                           ? applied_time(&other)
                           : 0;

        if (time > latest) {
            latest = time;
            found = id;
        }
    }
    return found ? run_open(state, found, run) : fail("there is no apply to undo in %s", workspace);
}
