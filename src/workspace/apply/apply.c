/* `motte apply`, `undo` and `discard`: the commands that act on pending changes. */

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"
#include "workspace/apply/rewritten.h"
#include "workspace/apply/steps.h"
#include "workspace/apply/transaction.h"
#include "workspace/changeset/migrate.h"
#include "workspace/plan.h"
#include "workspace/review/describe.h"
#include "workspace/review/last_diff.h"
#include "workspace/review/review.h"

enum { NAMES_SHOWN_MAX = 20 };

int merge_open_trees(struct merge *merge)
{
    STRV_FOREACH (path, &merge->changes->trees)
        if (merge_add_root(merge, path) < 0)
            return errno != ENOENT && errno != ELOOP && errno != ENOTDIR
                       ? -1
                       : fail("the folder %s is gone; if you moved it, move it back for the apply, "
                              "or else `motte discard %s`",
                              path, merge->set->id);
    return 0;
}

static void report_new_id(const struct merge *merge, const struct change *change,
                          const struct changes *steps)
{
    const struct change *step = changes_find(steps, change->tree, change->path);
    AUTO_FREE char *id = step && !node_equal(&step->after, &change->after)
                             ? content_value(&merge->set->content, &step->after)
                             : NULL;

    if (id)
        say("%s is at %s%s", change_git_name(change), id,
            outcome_of(merge, change)->is_merged ? ", with the box's commits rebased onto yours"
                                                 : "");
}

void merge_report_results(const struct merge *merge, const struct changes *steps)
{
    AUTO_STRV struct strv merged = {0}, linked = {0}, staying = {0}, overruled = {0};

    CHANGES_FOREACH (change, merge->changes) {
        const struct merge_outcome *outcome = outcome_of(merge, change);
        bool is_written = outcome->decision == DECISION_WRITE;

        if (is_written && (change->git == GIT_REF || change->git == GIT_HEAD))
            report_new_id(merge, change, steps);
        else if (is_written && outcome->is_merged)
            strv_take(&merged, change_label(merge->changes, change));
        if (outcome->decision == DECISION_SKIP && outcome->is_overruled)
            strv_take(&overruled, change_label(merge->changes, change));
        if (is_written && outcome->has_other_names && change->after.kind == KIND_FILE)
            strv_take(&linked, change_label(merge->changes, change));
        if (outcome->decision == DECISION_KEEP_FOLDER && change->git == GIT_NONE &&
            !merge->options.is_undo)
            strv_take(&staying, change_label(merge->changes, change));
    }
    say_names("merged with your own edits:", &merged);
    say_names("left unchanged, because you have since staged or committed them:", &overruled);
    say_names("replaced, so their other hard links keep the old content:", &linked);
    say_names("these deleted folders were kept, because you have other files in them:", &staying);
    STRV_FOREACH (note, &merge->notes)
        say("%s", note);
    STRV_FOREACH (warning, &merge->warnings)
        say_problem("%s", warning);
}

/* With the paths and flags, or the advice would take other changes than were meant here. */
static char *command_again(const struct merge *merge, const struct apply_options *options)
{
    AUTO_STRV struct strv words = {0};

    strv_split(&words, "motte apply", " ");
    strv_add(&words, merge->set->id);
    STRV_FOREACH (path, &options->paths)
        strv_add(&words, path);
    if (options->branch) {
        strv_add(&words, "--branch");
        strv_add(&words, options->branch);
    }
    if (options->ignored)
        strv_add(&words, "--ignored");
    if (options->sensitive)
        strv_add(&words, "--sensitive");
    return text_command(words.items);
}

static int refuse_conflicts(const struct merge *merge, const struct apply_options *options)
{
    AUTO_FREE char *again = command_again(merge, options);
    bool can_mark = !options->keeps_both, can_branch = false,
         can_force = !options->force && !options->branch;

    CHANGES_FOREACH (change, merge->changes)
        if (decision_of(merge, change) == DECISION_CONFLICT) {
            can_mark &= (change->git == GIT_NONE || change->git == GIT_INDEX) &&
                        !(outcome_of(merge, change)->is_open && change->tracking);
            can_branch |= (change->git == GIT_NONE || change_is_git_data(change)) &&
                          change->checkout && !change->ignored && !options->branch &&
                          !change_is_masked(change) &&
                          !changes_checkout(merge->changes, change->checkout)->is_new;
            can_force &= !outcome_of(merge, change)->is_open &&
                         !masked_resists_force(outcome_of(merge, change));
        }
    merge_report_conflicts(merge, say_problem);
    if (can_mark)
        say_problem("`%s --merge` keeps both sides, with conflict markers or as two files", again);
    if (can_branch)
        say_problem("`motte apply %s --branch NAME` puts the box's work on a new branch, for `git "
                    "merge NAME`",
                    merge->set->id);
    if (can_force)
        say_problem("`%s --force` overwrites your version, and `motte undo` can restore it", again);
    return fail("nothing was applied");
}

/* An ignored file that is blocked by another change counts as not selected. */
static bool is_held(const struct merge *merge, const struct change *change,
                    const struct apply_options *options)
{
    enum merge_decision decision = decision_of(merge, change);

    return decision >= DECISION_NEEDS_BRANCH && merge_is_reported(merge, change) &&
           !(options->is_automatic && change->ignored && decision == DECISION_BLOCKED);
}

static void report_one_held(const struct merge *merge, const struct change *change, bool is_problem)
{
    void (*report)(const char *, ...) PRINTF(1, 2) = is_problem ? say_problem : say;
    AUTO_FREE char *label = change_label(merge->changes, change);

    if (decision_of(merge, change) == DECISION_SENSITIVE)
        report("sensitive: %s (%s)", label, change->sensitive);
    else if (decision_of(merge, change) == DECISION_LEFT_OUT)
        report("left out: %s: %s", label, change->left_out);
    else if (decision_of(merge, change) == DECISION_NEEDS_BRANCH)
        report("not committed in the box: %s", label);
    else
        report("held back, because it depends on another change that is still pending: %s", label);
}

static size_t report_each_held(const struct merge *merge, const struct apply_options *options,
                               bool is_problem)
{
    static const enum merge_decision order[] = {DECISION_LEFT_OUT, DECISION_SENSITIVE,
                                                DECISION_BLOCKED, DECISION_NEEDS_BRANCH};
    size_t count = 0;

    for (size_t i = 0; i < COUNT(order); i++)
        CHANGES_FOREACH (change, merge->changes)
            if (decision_of(merge, change) == order[i] && is_held(merge, change, options) &&
                !(change->git == GIT_HEAD && order[i] == DECISION_NEEDS_BRANCH) &&
                ++count <= NAMES_SHOWN_MAX)
                report_one_held(merge, change, is_problem);
    if (count > NAMES_SHOWN_MAX)
        (is_problem ? say_problem : say)("and %zu more", count - NAMES_SHOWN_MAX);
    return count;
}

/* Holding back sensitive files is normal. Holding back commits or named paths is a failure. */
static bool is_failure(const struct merge *merge, const struct apply_options *options)
{
    CHANGES_FOREACH (change, merge->changes)
        if (is_held(merge, change, options) &&
            (options->paths.count || options->is_automatic || options->branch ||
             decision_of(merge, change) == DECISION_LEFT_OUT ||
             (decision_of(merge, change) != DECISION_NEEDS_BRANCH &&
              (change->git == GIT_REF || change->git == GIT_HEAD || change->git == GIT_PROGRESS))))
            return true;
    return false;
}

/* Names what is held back, and says how to get it. */
static int report_held(const struct merge *merge, const struct apply_options *options)
{
    bool fails = is_failure(merge, options);
    size_t count = report_each_held(merge, options, fails);
    AUTO_FREE char *again = command_again(merge, options);
    const char *id = merge->set->id;

    if (!count)
        return 0;
    if (merge_count(merge, DECISION_SENSITIVE))
        (void)fail("%zu change%s held back; read `motte diff %s`, then `%s --sensitive`", count,
                   plural(count), id, again);
    else if (merge_count(merge, DECISION_NEEDS_BRANCH))
        (void)fail("%zu change%s held back; switch to the box's branch and run `%s` again, or run "
                   "`motte apply %s --branch NAME`",
                   count, plural(count), again, id);
    else if (merge_count(merge, DECISION_LEFT_OUT))
        (void)fail(
            "%zu change%s held back; what was left out cannot be applied%s", count, plural(count),
            merge_count(merge, DECISION_BLOCKED) ? ", and --force applies the files without it"
                                                 : "");
    else
        (void)fail(
            "%zu change%s held back; also name the changes that they depend on, or add --ignored",
            count, plural(count));
    if (!fails)
        say("%s", error_text());
    return fails ? -1 : 0;
}

static void report_unselected(const struct merge *merge)
{
    const struct changes *changes = merge->changes;
    AUTO_STRV struct strv beside = {0};
    size_t ignored = 0;

    CHANGES_FOREACH (change, changes)
        ignored += change->ignored && decision_of(merge, change) == DECISION_NOT_SELECTED &&
                   change_is_listed(changes, change);
    if (ignored)
        say("%zu change%s to files that git ignores stay%s with the run; `motte apply %s "
            "--ignored` applies %s",
            ignored, plural(ignored), ignored == 1 ? "s" : "", merge->set->id,
            ignored == 1 ? "it" : "them");
    CHANGES_FOREACH (change, changes)
        if (decision_of(merge, change) == DECISION_NOT_SELECTED &&
            describe_is_top_beside(changes, change))
            strv_take(&beside, change_label(changes, change));
    say_names("files that the box wrote outside the workspace are applied only if you name them:",
              &beside);
}

/* Sets each change's new state, and returns how many listed changes stop being pending. */
static size_t choose_states(const struct merge *merge, const struct run *run,
                            struct transaction *transaction)
{
    const struct changes *changes = merge->changes;
    size_t count = 0;

    transaction->states = xalloc(changes->count + 1);
    /*
     * A run that continued another holds that one's changes too, or has undone them on purpose.
     * That is not true if it was killed, perhaps before it had them all.
     */
    transaction->supersedes =
        *json_word(run->info, "from") && !json_is_true(json_object_get(run->end, "interrupted"));
    CHANGES_FOREACH (change, changes) {
        enum change_state after = merge_state_after(merge, change);
        char state = transaction->states[change - changes->items] =
            after == change->state ? '.' : (char)after;

        if (!change_is_listed(changes, change))
            continue;
        count += state != '.';
        transaction->supersedes &=
            state != '.' || change->ignored || change_is_beside(changes, change);
    }
    return count;
}

static int apply_merge(struct merge *merge, const struct workspace_store *store,
                       const struct run *run)
{
    AUTO_TRANSACTION struct transaction transaction = {0};
    size_t count = choose_states(merge, run, &transaction);

    if (steps_plan(merge, true, &transaction.steps) < 0 ||
        merge_warn_of_dropped(merge, &transaction.steps) < 0 ||
        sign_steps(merge, &transaction.steps) < 0 ||
        rewritten_write(store->fd, merge->rewritten) < 0)
        return fail("%s; nothing was changed", error_text());
    if ((count || transaction.supersedes || steps_change_anything(&transaction.steps)) &&
        transaction_run(store, run, merge->set, &transaction) < 0)
        return -1;
    say("applied %zu change%s of run %s", count, plural(count), merge->set->id);
    merge_report_results(merge, &transaction.steps);
    return 0;
}

static int decide(struct merge *merge, const struct apply_options *options)
{
    struct selection selection = {options->paths, options->ignored, options->is_automatic};

    if (merge_open_trees(merge) < 0)
        return -1;
    if (options->branch ? merge_onto_branch(merge, options->branch) < 0
                        : merge_select(merge, &selection) < 0 || merge_decide(merge) < 0)
        return -1;
    masked_guard_commits(merge);
    return 0;
}

static bool holds_anything_back(const struct merge *merge, const struct apply_options *options)
{
    CHANGES_FOREACH (change, merge->changes)
        if (is_held(merge, change, options))
            return true;
    return false;
}

static int check_digest(const struct run *run, const char *digest)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;

    if (changeset_open_for_review(run, &set) < 0)
        return -1;
    if (!text_is(changeset_pending_digest(&set).hex, digest))
        return fail("nothing was applied, because the pending changes of run %.*s are not those "
                    "that the diff showed; read the diff again",
                    RUN_ID_LENGTH, run->id);
    return 0;
}

int review_apply(const struct state *state, const struct run *run,
                 const struct apply_options *options)
{
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    AUTO_MERGE struct merge merge = MERGE_CLOSED;

    if (options->is_automatic && !changeset_exists(run))
        return 0;
    /* A new branch gets all of the run's work, whatever was applied from the runs before it. */
    if (transaction_lock(state, run->workspace, &store) < 0 ||
        (options->digest && check_digest(run, options->digest) < 0) ||
        (options->branch ? changeset_open : changeset_open_for_review)(run, &set) < 0)
        return -1;
    if (options->name)
        snprintf(set.id, sizeof set.id, "%s", options->name);
    if (!changeset_has_pending(&set) && !options->paths.count) {
        if (!options->is_automatic)
            say("run %s has no pending changes", set.id);
        return 0;
    }
    merge_open(&merge, &set, &set.changes,
               (struct merge_options){options->sensitive, options->force, options->keeps_both,
                                      .moves_base = run_derived_name(run),
                                      .has_synced = options->has_synced});
    if ((options->is_last && last_diff_check(store.fd, &set) < 0) ||
        rewritten_read(store.fd, &merge.rewritten) < 0 || decide(&merge, options) < 0)
        return -1;
    if (merge_count(&merge, DECISION_CONFLICT))
        return refuse_conflicts(&merge, options);
    if ((options->is_automatic || options->branch) && holds_anything_back(&merge, options)) {
        (void)report_held(&merge, options);
        return fail_context("nothing was applied");
    }
    if (apply_merge(&merge, &store, run) < 0)
        return -1;
    last_diff_forget(state, store.fd, run);
    report_unselected(&merge);
    return report_held(&merge, options);
}

/*
 * `motte undo`. The steps of an apply, reversed, are changes like any others: they are merged with
 * whatever the user has done since, and are applied in a transaction of their own.
 */

/* An object of Git LFS stays, as git's own do: a later commit may have come to need it. */
static void select_all(const struct merge *merge)
{
    CHANGES_FOREACH (change, merge->changes) {
        bool is_object = change->git == GIT_SUPPORT && text_after(change_git_name(change), "lfs/");

        outcome_of(merge, change)->decision = is_object ? DECISION_SKIP : DECISION_WRITE;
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
    select_all(&merge);
    if (merge_open_trees(&merge) < 0 || merge_decide(&merge) < 0)
        return -1;
    if (merge_count(&merge, DECISION_CONFLICT)) {
        merge_report_conflicts(&merge, say_problem);
        return fail("nothing was undone, because that would lose your later work; switch back, "
                    "unstage or revert that work first, or use `git revert` for commits");
    }
    undo.supersedes = applied.supersedes;
    undo.states = take(&applied.states);
    for (char *letter = undo.states; *letter; letter++)
        *letter = *letter == '.' ? '.' : CHANGE_PENDING;
    if (steps_plan(&merge, true, &undo.steps) < 0 || transaction_run(&store, run, &set, &undo) < 0)
        return -1;
    say("undid %s apply of run %s; its changes are pending again",
        undo.undoes > 1 ? "the latest" : "the", run->id);
    strv_free(&merge.notes);
    merge_report_results(&merge, &undo.steps);
    if (undo.undoes > 1)
        say("`motte undo %s` undoes the one before it", run->id);
    return 0;
}

/* `motte discard`. It must work on a full disk, and on changes that cannot be read. */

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
    if (has_any)
        futimens(run->fd, NULL); /* as after an apply: that is how the console learns of it */
    if (count)
        say("discarded %zu change%s of run %s", count, plural(count), run->id);
    else if (has_any)
        say("discarded what run %s had left", run->id);
    else
        say("run %s has no pending changes", run->id);
    return 0;
}
