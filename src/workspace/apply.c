/* `motte apply` and `motte discard`: choosing the changes, and telling what became of them. */
#include "base/alloc.h"
#include "base/endings.h"
#include "base/error.h"
#include "base/path.h"
#include "base/say.h"
#include "base/text.h"
#include "workspace/checkout.h"
#include "workspace/lineage.h"
#include "workspace/review.h"
#include "workspace/times.h"

#include <signal.h>

enum { NAMES_SHOWN_MAX = 20 };

/* How many listed changes got each verdict. */
struct tally {
    size_t of[VERDICT_BLOCKED + 1];
};

static void want(const struct merge *merge, const struct change *change)
{
    if (change && change->is_pending)
        step_of(merge, change)->verdict = VERDICT_WRITE;
}

/* With a change go the other half of its rename, and the new folders above it. */
static void want_with_company(const struct merge *merge, const struct change *change)
{
    const struct change *halves[] = {change, change->partner};

    for (size_t i = 0; i < COUNT(halves) && halves[i]; i++) {
        AUTO_FREE char *path = xstrdup(halves[i]->path);

        want(merge, halves[i]);
        for (char *slash; (slash = strrchr(path, '/'));) {
            *slash = '\0';

            const struct change *above = changes_find(&merge->changes, change->tree, path);
            if (above && above->before.kind != KIND_DIR)
                want(merge, above);
        }
    }
}

static bool is_named(const struct changes *changes, const struct change *change, const char *path)
{
    AUTO_FREE char *absolute = path_join(changes->trees.items[change->tree], change->path);

    return change->is_pending && path_within(absolute, path);
}

static int choose(const struct merge *merge, const struct strv *paths)
{
    const struct changes *changes = &merge->changes;
    bool needs_objects = false;

    for (size_t i = 0; paths->count && i < changes->count; i++)
        merge->steps[i].verdict = VERDICT_UNWANTED;
    STRV_FOREACH (path, paths) {
        bool matches = false;

        for (size_t i = 0; i < changes->count; i++)
            if (is_named(changes, &changes->items[i], path)) {
                want_with_company(merge, &changes->items[i]);
                needs_objects |= change_is_git_data(&changes->items[i]);
                matches = true;
            }
        if (!matches)
            return fail("run %s has no pending change at %s; `motte diff %s --stat` lists them",
                        merge->id, path, merge->id);
    }
    for (size_t i = 0; needs_objects && i < changes->count; i++)
        if (changes->items[i].git == GIT_OBJECT)
            want_with_company(merge, &changes->items[i]);
    return 0;
}

/* A conflict always counts: it may be on the half of a rename, or the folder, that is not listed.
 */
static bool is_told(const struct merge *merge, const struct change *change)
{
    enum verdict verdict = step_of(merge, change)->verdict;

    return verdict == VERDICT_CONFLICT || verdict == VERDICT_STAYS ||
           change_is_listed(&merge->changes, change);
}

static struct tally count_verdicts(const struct merge *merge)
{
    struct tally tally = {0};

    for (size_t i = 0; i < merge->changes.count; i++)
        tally.of[merge->steps[i].verdict] += is_told(merge, &merge->changes.items[i]);
    return tally;
}

/* Until the objects have come over, git could do nothing with the box's commit. */
static char *advise_on_ref(const struct merge *merge, const struct change *change)
{
    struct ref_id id = ref_id_in(&merge->content, &change->after);

    for (size_t i = 0; i < merge->changes.count; i++)
        if (merge->changes.items[i].git == GIT_OBJECT && merge->steps[i].verdict == VERDICT_WRITE)
            return xformat("; `motte apply %s` brings the box's commits over", merge->id);
    if (!*id.hex)
        return NULL;
    if (change_is_branch(change))
        return xformat("; run `git merge %s` on that branch, then `motte apply %s` for the rest",
                       id.hex, merge->id);
    if (text_is(change->path + change->git_offset, "refs/stash"))
        return xformat("; to take the box's stash, run `git stash apply %s`", id.hex);
    return xformat("; the box's is %s", id.hex);
}

static void tell_conflict(const struct merge *merge, const struct change *change, const char *label)
{
    AUTO_FREE char *advice = change->git == GIT_REF ? advise_on_ref(merge, change) : NULL;

    say_problem("%s: %s: %s%s", change->left_out ? "left out" : "conflict", label,
                step_of(merge, change)->why, advice ?: "");
}

/* Said first and even when quiet, since nothing else may name that commit afterwards. */
static void tell_forced_refs(const struct merge *merge)
{
    for (size_t i = 0; i < merge->changes.count; i++) {
        const struct step *step = &merge->steps[i];

        if (step->verdict != VERDICT_WRITE || !*step->yours.hex)
            continue;

        AUTO_FREE char *label = change_label(&merge->changes, &merge->changes.items[i]);
        say_problem("overwriting %s; to keep what you had there, run `git branch NAME %s`", label,
                    step->yours.hex);
    }
}

static bool is_stopped(const struct merge *merge)
{
    for (size_t i = 0; i < merge->changes.count; i++)
        if (checkout_is_stopped(merge, &merge->changes.items[i]))
            return true;
    return false;
}

static void tell_each(const struct merge *merge, enum verdict verdict, bool is_problem)
{
    void (*tell)(const char *, ...) PRINTF(1, 2) = is_problem ? say_problem : say;
    size_t count = 0;

    for (size_t i = 0; i < merge->changes.count; i++) {
        const struct change *change = &merge->changes.items[i];

        if (merge->steps[i].verdict != verdict || !is_told(merge, change) ||
            ++count > NAMES_SHOWN_MAX)
            continue;

        AUTO_FREE char *label = change_label(&merge->changes, change);
        if (verdict == VERDICT_CONFLICT)
            tell_conflict(merge, change, label);
        else if (verdict == VERDICT_SENSITIVE)
            tell("sensitive: %s (%s)", label, change->sensitive);
        else if (verdict == VERDICT_STAYS)
            tell("the folder %s stays: you have other files in it", label);
        else
            tell("held back with those: %s", label);
    }
    if (count > NAMES_SHOWN_MAX)
        tell("and %zu more like that", count - NAMES_SHOWN_MAX);
}

/* Names what is held back. Fails if the user asked for any of that. */
static int tell_held(const struct merge *merge, const struct tally *tally, const struct strv *paths,
                     bool insists)
{
    size_t conflicts = tally->of[VERDICT_CONFLICT], sensitive = tally->of[VERDICT_SENSITIVE];
    size_t held = conflicts + sensitive + tally->of[VERDICT_BLOCKED];
    const char *id = merge->id;
    /* With the paths, or the advice would let more through than was named here. */
    AUTO_FREE char *named = paths->count ? text_command(paths->items) : NULL;
    AUTO_FREE char *again = xformat("motte apply %s%s%s", id, named ? " " : "", named ?: "");

    tell_each(merge, VERDICT_CONFLICT, true);
    tell_each(merge, VERDICT_SENSITIVE, insists);
    tell_each(merge, VERDICT_BLOCKED, insists || conflicts);
    if (is_stopped(merge)) {
        say_problem(
            "the box began or ended part-way through a git rebase, cherry-pick or the like, "
            "so the repository comes over only as a whole, with --sensitive");
        insists = true;
    }
    if (conflicts)
        return fail("%zu change%s held back; see `motte diff %s`, then `%s --force` to "
                    "overwrite yours or `motte discard %s` to drop the box's",
                    held, plural(held), id, again, id);
    if (!held)
        return 0;

    int result = fail("%zu change%s held back; read `motte diff %s`, then `%s%s`", held,
                      plural(held), id, again, sensitive ? " --sensitive" : "");
    if (!insists)
        say("%s", error_text());
    return insists ? result : 0;
}

static int drop_pending(const struct state *state, const struct run *run, struct changes *changes,
                        bool keeps_left_out)
{
    for (size_t i = 0; i < changes->count; i++)
        changes->items[i].is_pending &= keeps_left_out && changes->items[i].left_out;
    return changes_settle(state, run, changes);
}

/*
 * A run that went on from another holds that one's changes too, or has undone them on purpose. Not
 * so if it was killed, perhaps before it had them all.
 */
static void settle_earlier(const struct state *state, const struct run *run)
{
    AUTO_RUN struct run earlier = RUN_CLOSED;
    AUTO_CHANGES struct changes changes = {0};

    if (json_is_true(json_object_get(run->end, "interrupted")) ||
        run_open(state, json_word(run->info, "from"), &earlier) < 0)
        return;
    if (run_lock(&earlier) < 0 || changes_read(&earlier, &changes) < 0 ||
        drop_pending(state, &earlier, &changes, true) < 0)
        say("run %s keeps its changes: %s", earlier.id, error_text());
    else
        settle_earlier(state, &earlier);
}

static int settle(const struct state *state, const struct run *run, struct merge *merge)
{
    bool any_pending = false;

    for (size_t i = 0; i < merge->changes.count; i++) {
        enum verdict verdict = merge->steps[i].verdict;

        if (verdict == VERDICT_WRITTEN || verdict == VERDICT_NEEDLESS || verdict == VERDICT_STAYS)
            merge->changes.items[i].is_pending = false;
        any_pending |= merge->changes.items[i].is_pending;
    }
    if (changes_settle(state, run, &merge->changes) < 0)
        return -1;
    if (!any_pending)
        settle_earlier(state, run);
    return 0;
}

static int open_trees(struct merge *merge)
{
    for (size_t tree = 0; tree < merge->changes.trees.count; tree++) {
        const char *path = merge->changes.trees.items[tree];

        if (merge_add_root(merge, path) < 0)
            return errno != ENOENT && errno != ELOOP && errno != ENOTDIR
                       ? -1
                       : fail("the folder %s is gone; if you moved it, move it back for the apply, "
                              "or else `motte discard %s`",
                              path, merge->id);
        merge_sweep(merge, tree, merge->roots[tree]);
    }
    return 0;
}

static int write_trees(const struct merge *merge)
{
    for (size_t tree = 0; tree < merge->changes.trees.count; tree++)
        if (merge_write(merge, tree, merge->roots[tree], true) < 0)
            return fail_context("run %s keeps its changes, so apply can be run again", merge->id);
    return 0;
}

static void restore_mask(const sigset_t *mask)
{
    sigprocmask(SIG_SETMASK, mask, NULL);
}

int review_apply(const struct state *state, const struct run *run,
                 const struct apply_options *options)
{
    AUTO_MERGE struct merge merge = MERGE_CLOSED;

    if (merge_open(run, &merge) < 0 || choose(&merge, &options->paths) < 0)
        return -1;
    if (merge.content.fd < 0) {
        say("run %s has no pending changes", run->id);
        return 0;
    }
    if (open_trees(&merge) < 0)
        return -1;
    merge_judge(&merge, options->sensitive, options->force);

    struct tally tally = count_verdicts(&merge);
    if (options->all_or_nothing && tell_held(&merge, &tally, &options->paths, true) < 0)
        return fail_context("nothing was applied");
    tell_forced_refs(&merge);
    times_choose(&merge);

    /* Ctrl-C must leave neither drafts nor half of the changes. */
    SCOPED(restore_mask) sigset_t mask;
    endings_block(&mask);
    if (write_trees(&merge) < 0)
        return -1;
    tally = count_verdicts(&merge);

    size_t applied = tally.of[VERDICT_WRITTEN] + tally.of[VERDICT_NEEDLESS];
    say("applied %zu change%s of run %s", applied, plural(applied), run->id);
    tell_each(&merge, VERDICT_STAYS, false);
    lineage_tell_undone(&merge);

    int result = tell_held(&merge, &tally, &options->paths, options->paths.count > 0);
    AUTO_FREE char *held = xstrdup(error_text());
    if (settle(state, run, &merge) < 0)
        return -1;
    return result < 0 ? fail("%s", held) : 0;
}

int review_discard(const struct state *state, const struct run *run)
{
    AUTO_MERGE struct merge merge = MERGE_CLOSED;
    size_t count;

    if (review_pending(run, &count) < 0 || merge_open(run, &merge) < 0)
        return -1;
    (void)open_trees(&merge); /* only to clear up after a killed apply; the folder may be gone */
    if (drop_pending(state, run, &merge.changes, false) < 0)
        return -1;
    if (count)
        say("discarded %zu change%s of run %s", count, plural(count), run->id);
    else
        say("run %s has no pending changes", run->id);
    return 0;
}
