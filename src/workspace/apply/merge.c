#include "workspace/apply/merge.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/database.h"
#include "workspace/git/listing.h"
#include "workspace/git/refs.h"

#include <stdarg.h>

enum { CONFLICTS_REPORTED_MAX = 20 };

void merge_open(struct merge *merge, const struct changeset *set, const struct changes *changes,
                struct merge_options options)
{
    merge->set = set;
    merge->changes = changes;
    merge->options = options;
    merge->outcomes = xalloc(changes->count * sizeof *merge->outcomes);
    merge->states = xalloc(changes->checkout_count * sizeof *merge->states);
    CHANGES_FOREACH (change, changes)
        outcome_of(merge, change)->result = change->after;
}

int merge_add_root(struct merge *merge, const char *path)
{
    int *root = &merge->roots[merge->root_paths.count];

    strv_add(&merge->root_paths, path);
    *root = open_folder(-1, path);
    return *root < 0 ? fail_errno("cannot open %s", path) : 0;
}

static void checkout_state_free(struct checkout_state *state)
{
    free(state->folder);
    free(state->work);
    free(state->tip);
    object_store_close(&state->store);
    json_decref(state->refs);
    listing_free(&state->index);
    listing_free(&state->box_side);
    listing_free(&state->base);
    listing_free(&state->merged);
    for (size_t i = 0; i < COUNT(state->head); i++) {
        free(state->head[i]);
        free(state->commit[i]);
    }
}

void merge_close(struct merge *merge)
{
    for (size_t i = 0; merge->changes && i < merge->changes->count; i++)
        free(merge->outcomes[i].why);
    for (size_t i = 0; merge->changes && i < merge->changes->checkout_count; i++)
        checkout_state_free(&merge->states[i]);
    free(merge->outcomes);
    free(merge->states);
    changes_free(&merge->extra);
    for (size_t i = 0; i < COUNT(merge->roots); i++)
        fd_close(&merge->roots[i]);
    strv_free(&merge->root_paths);
    json_decref(merge->rewritten);
    strv_free(&merge->notes);
    strv_free(&merge->warnings);
}

void merge_conflict(const struct merge *merge, const struct change *change, const char *format, ...)
{
    struct merge_outcome *outcome = outcome_of(merge, change);
    va_list arguments;
    char *why;

    va_start(arguments, format);
    int length = vasprintf(&why, format, arguments);
    va_end(arguments);
    free(outcome->why);
    outcome->why = allocated(length < 0 ? NULL : why);
    outcome->decision = DECISION_CONFLICT;
}

/* A conflict always counts: it may be on the half of a rename, or a folder, that is not listed. */
bool merge_is_reported(const struct merge *merge, const struct change *change)
{
    enum merge_decision decision = decision_of(merge, change);

    return decision == DECISION_CONFLICT || decision == DECISION_KEEP_FOLDER ||
           (decision == DECISION_SENSITIVE && change_is_noop(change)) ||
           change_is_listed(merge->changes, change);
}

enum change_state merge_state_after(const struct merge *merge, const struct change *change)
{
    enum merge_decision decision = decision_of(merge, change);

    if (decision == DECISION_NOT_SELECTED || decision > DECISION_ON_BRANCH)
        return change->state;
    return decision == DECISION_ON_BRANCH ? CHANGE_ON_BRANCH : CHANGE_APPLIED;
}

size_t merge_count(const struct merge *merge, enum merge_decision decision)
{
    size_t count = 0;

    CHANGES_FOREACH (change, merge->changes)
        count += decision_of(merge, change) == decision && merge_is_reported(merge, change);
    return count;
}

void merge_report_conflicts(const struct merge *merge, void (*report)(const char *format, ...))
{
    size_t count = 0;

    CHANGES_FOREACH (change, merge->changes)
        if (decision_of(merge, change) == DECISION_CONFLICT && ++count <= CONFLICTS_REPORTED_MAX) {
            AUTO_FREE char *label = change_label(merge->changes, change);

            report("conflict: %s: %s", label, outcome_of(merge, change)->why);
        }
    if (count > CONFLICTS_REPORTED_MAX)
        report("and %zu more conflicts", count - CONFLICTS_REPORTED_MAX);
}

static bool is_held(const struct merge *merge, const struct change *change)
{
    enum merge_decision decision = decision_of(merge, change);

    return decision >= DECISION_NEEDS_BRANCH && decision != DECISION_CONFLICT;
}

static bool stays_pending(const struct merge *merge, const struct change *change)
{
    return is_held(merge, change) || (decision_of(merge, change) == DECISION_NOT_SELECTED &&
                                      change_is_pending(change) && !change_is_noop(change));
}

/* Holds back a selected change. Returns false if it was not selected or is already held back. */
static bool block(const struct merge *merge, const struct change *change)
{
    if (decision_of(merge, change) == DECISION_NOT_SELECTED || is_held(merge, change))
        return false;
    outcome_of(merge, change)->decision = DECISION_BLOCKED;
    return true;
}

static bool block_if_written(const struct merge *merge, const struct change *change)
{
    enum merge_decision decision = decision_of(merge, change);

    return (decision == DECISION_WRITE || decision == DECISION_CONFLICT) && block(merge, change);
}

/* A folder and what is in it depend on each other. Returns whether it held anything back. */
static bool block_nested(const struct merge *merge, const struct change *outer)
{
    enum kind seen = outcome_of(merge, outer)->seen.kind;
    bool is_in_the_way = seen != KIND_NONE && seen != KIND_DIR && stays_pending(merge, outer);
    bool blocked = false, any_waits = false, any_goes = false;

    for (const struct change *inner = outer + 1; changes_are_nested(merge->changes, outer, inner);
         inner++) {
        if (is_in_the_way)
            blocked |= block_if_written(merge, inner);
        any_waits |= stays_pending(merge, inner);
        any_goes |= decision_of(merge, inner) == DECISION_WRITE;
    }

    bool is_emptied = seen == KIND_DIR && outer->after.kind != KIND_DIR;
    bool would_be_empty =
        seen == KIND_NONE && outer->after.kind == KIND_DIR && !any_goes && outer->git != GIT_FOLDER;
    return (any_waits && (is_emptied || would_be_empty) && block_if_written(merge, outer)) ||
           blocked;
}

static bool block_database(const struct merge *merge, const struct change *change)
{
    for (const char *const *suffix = database_suffixes; *suffix; suffix++) {
        const struct change *file = database_file(merge->changes, change, *suffix);

        if (file && stays_pending(merge, file))
            return block_if_written(merge, change);
    }
    return false;
}

/* A branch, its index and the files that its commits change make sense only beside each other. */
static bool holds_repository(const struct merge *merge, const struct change *change)
{
    if (!is_held(merge, change) || decision_of(merge, change) == DECISION_NEEDS_BRANCH)
        return false;
    return change_is_git_data(change) ||
           (change->tracking && state_of(merge, change->checkout)->refs);
}

static bool goes_with_repository(const struct merge *merge, const struct change *change)
{
    const struct checkout_state *state = state_of(merge, change->checkout);

    if (change_is_git_data(change))
        return true;
    if (change->git != GIT_NONE) /* a config or a hook needs only that its folder is there */
        return changes_checkout(merge->changes, change->checkout)->is_new;
    /* While commits wait, a live run's files go on crossing, unless they are another branch's. */
    if (merge->options.is_live && state->follows && git_same(state->head[0], state->head[1]))
        return false;
    return !change->ignored && state->refs && state->has_moved;
}

static bool block_repositories(const struct merge *merge)
{
    const struct changes *changes = merge->changes;
    AUTO_FREE bool *held = xalloc((changes->checkout_count + 1) * sizeof *held);
    bool blocked = false;

    CHANGES_FOREACH (change, changes)
        if (change->checkout && holds_repository(merge, change))
            held[change_repository(changes, change)] = true;
    CHANGES_FOREACH (change, changes)
        if (held[change_repository(changes, change)] && goes_with_repository(merge, change))
            blocked |= block(merge, change);
    return blocked;
}

static void block_dependents(const struct merge *merge)
{
    for (bool again = true; again;) {
        again = block_repositories(merge);
        for (size_t i = merge->changes->count; i-- > 0;) {
            const struct change *change = &merge->changes->items[i];

            if (change->partner && stays_pending(merge, change->partner))
                again |= block_if_written(merge, change);
            if (change->database)
                again |= block_database(merge, change);
            again |= block_nested(merge, change);
        }
    }
}

/* A file that arrives only on a branch is not held back: that branch's commits are checked. */
static void hold_sensitive(const struct merge *merge)
{
    CHANGES_FOREACH (change, merge->changes) {
        enum merge_decision *decision = &outcome_of(merge, change)->decision;
        /* Its commits would count as reviewed from then on. */
        bool is_passed_over = merge->options.moves_base && *decision == DECISION_SKIP &&
                              change->git == GIT_REF &&
                              !node_equal(&outcome_of(merge, change)->seen, &change->after) &&
                              text_after(change_git_name(change), "refs/remotes/");

        if (change->sensitive &&
            (*decision == DECISION_WRITE || *decision == DECISION_CONFLICT || is_passed_over))
            *decision = DECISION_SENSITIVE;
    }
}

static void hold_conflicts(const struct merge *merge)
{
    CHANGES_FOREACH (change, merge->changes)
        if (decision_of(merge, change) == DECISION_CONFLICT)
            outcome_of(merge, change)->decision = DECISION_BLOCKED;
}

int merge_decide(struct merge *merge)
{
    CHANGES_FOREACH (change, merge->changes)
        if (change->left_out && decision_of(merge, change) == DECISION_WRITE)
            outcome_of(merge, change)->decision = DECISION_LEFT_OUT;
    /* The indexes matter to files alone only for an undo, which a live run does in another way. */
    if (merge_repositories(merge) < 0 || (!merge->options.is_live && merge_read_indexes(merge) < 0))
        return -1;
    CHANGES_FOREACH (change, merge->changes)
        if (!change_is_git_value(change) && decision_of(merge, change) == DECISION_WRITE &&
            merge_file(merge, change) < 0)
            return -1;
    CHANGES_FOREACH (change, merge->changes)
        merge_guard_undo(merge, change);
    merge_check_paths(merge);
    if (merge_checkouts(merge) < 0)
        return -1;
    if (!merge->options.sensitive)
        hold_sensitive(merge);
    if (merge->options.is_live)
        hold_conflicts(merge);
    block_dependents(merge);
    return 0;
}

/* Which changes an apply is to take: those that were asked for, and what they cannot go without. */

static bool select_only(const struct merge *merge, const struct change *change)
{
    if (!change || !change_is_pending(change) || decision_of(merge, change) == DECISION_WRITE)
        return false;
    outcome_of(merge, change)->decision = DECISION_WRITE;
    return true;
}

/* With a change go the other half of its rename, its database, and the new folders above it. */
static void select_change(const struct merge *merge, const struct change *change)
{
    if (!select_only(merge, change))
        return;
    select_change(merge, change->partner);
    for (const char *const *suffix = database_suffixes; change->database && *suffix; suffix++)
        select_change(merge, database_file(merge->changes, change, *suffix));

    AUTO_FREE char *parent = path_parent(change->path);
    const struct change *above = changes_find(merge->changes, change->tree, parent);
    if (above && above->before.kind != KIND_DIR && above->after.kind == KIND_DIR &&
        !change_is_noop(change))
        select_change(merge, above);
}

static bool is_selected_by_default(const struct changes *changes, const struct change *change,
                                   const struct selection *selection)
{
    bool deletes = change->after.kind == KIND_NONE ||
                   (change->before.kind == KIND_DIR && change->after.kind != KIND_DIR);

    if (change_is_beside(changes, change) && !selection->beside)
        return false;
    return !change->ignored || selection->ignored ||
           (selection->new_ignored && !deletes && change->git != GIT_OTHER &&
            (!change->database || change->database == strlen(change->path) ||
             database_file(changes, change, "")->after.kind != KIND_NONE));
}

/* Naming any of git's data selects all of it, and the files that git's changes touch. */
static void select_repository(const struct merge *merge, const struct change *named)
{
    const struct changes *changes = merge->changes;

    CHANGES_FOREACH (change, changes)
        if (change_repository(changes, change) == change_repository(changes, named) &&
            (change_is_git_data(change) || change->tracking) &&
            (!change_is_beside(changes, change) || change->checkout == named->checkout))
            select_change(merge, change);
}

/* What git ignores in a named folder was not named, unless the folder is ignored itself. */
static bool is_named(const struct changes *changes, const struct change *change, const char *path,
                     const struct selection *selection)
{
    AUTO_FREE char *absolute = path_join(changes->trees.items[change->tree], change->path);
    const char *rest = path_within(absolute, path);

    if (!rest || !change_is_pending(change))
        return false;
    return !change->ignored || selection->ignored || change->database ||
           strlen(rest) <= strlen(change->path) - change->ignored;
}

static int select_named(const struct merge *merge, const char *path,
                        const struct selection *selection)
{
    const struct changes *changes = merge->changes;
    AUTO_FREE bool *done = xalloc((changes->checkout_count + 1) * sizeof *done);
    bool matches = false;

    CHANGES_FOREACH (change, changes) {
        if (!is_named(changes, change, path, selection))
            continue;
        matches |= !change_is_noop(change) || change_is_listed(changes, change);
        select_change(merge, change);
        if (change_is_git_data(change) && !done[change->checkout])
            select_repository(merge, change);
        done[change->checkout] |= change_is_git_data(change);
    }
    if (!matches)
        return fail("run %s has no pending change at %s; `motte diff %s --stat` lists them%s",
                    merge->set->id, path, merge->set->id,
                    selection->ignored ? "" : ", and --ignored applies those that git ignores");
    return 0;
}

int merge_select(const struct merge *merge, const struct selection *selection)
{
    STRV_FOREACH (path, &selection->paths)
        if (select_named(merge, path, selection) < 0)
            return -1;
    CHANGES_FOREACH (change, merge->changes)
        if (!selection->paths.count && is_selected_by_default(merge->changes, change, selection))
            select_change(merge, change);
    return 0;
}
