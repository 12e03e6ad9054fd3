#include "workspace/apply/merge.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/database.h"

#include <stdarg.h>

enum { CONFLICTS_TOLD_MAX = 20 };

void merge_open(struct merge *merge, const struct changeset *set, const struct changes *changes,
                struct merge_options options)
{
    merge->set = set;
    merge->changes = changes;
    merge->options = options;
    merge->outcomes = xalloc(changes->count * sizeof *merge->outcomes);
    merge->positions = xalloc(changes->checkout_count * sizeof *merge->positions);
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

static void position_free(struct position *position)
{
    free(position->folder);
    free(position->work);
    free(position->tip);
    object_store_close(&position->store);
    json_decref(position->refs);
    json_decref(position->index);
    json_decref(position->boxs);
    json_decref(position->merged);
    for (size_t i = 0; i < COUNT(position->head); i++) {
        free(position->head[i]);
        free(position->commit[i]);
    }
}

void merge_close(struct merge *merge)
{
    for (size_t i = 0; merge->changes && i < merge->changes->count; i++)
        free(merge->outcomes[i].why);
    for (size_t i = 0; merge->changes && i < merge->changes->checkout_count; i++)
        position_free(&merge->positions[i]);
    free(merge->outcomes);
    free(merge->positions);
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
    outcome->verdict = VERDICT_CONFLICT;
}

/* A conflict always counts: it may be on the half of a rename, or a folder, that is not listed. */
bool merge_is_told(const struct merge *merge, const struct change *change)
{
    enum merge_verdict verdict = verdict_of(merge, change);

    return verdict == VERDICT_CONFLICT || verdict == VERDICT_STAYS ||
           (verdict == VERDICT_SENSITIVE && change_is_void(change)) ||
           change_is_listed(merge->changes, change);
}

size_t merge_count(const struct merge *merge, enum merge_verdict verdict)
{
    size_t count = 0;

    CHANGES_FOREACH (change, merge->changes)
        count += verdict_of(merge, change) == verdict && merge_is_told(merge, change);
    return count;
}

void merge_tell_conflicts(const struct merge *merge, void (*tell)(const char *format, ...))
{
    size_t count = 0;

    CHANGES_FOREACH (change, merge->changes)
        if (verdict_of(merge, change) == VERDICT_CONFLICT && ++count <= CONFLICTS_TOLD_MAX) {
            AUTO_FREE char *label = change_label(merge->changes, change);

            tell("conflict: %s: %s", label, outcome_of(merge, change)->why);
        }
    if (count > CONFLICTS_TOLD_MAX)
        tell("and %zu more conflicts", count - CONFLICTS_TOLD_MAX);
}

static bool is_held(const struct merge *merge, const struct change *change)
{
    enum merge_verdict verdict = verdict_of(merge, change);

    return verdict >= VERDICT_ELSEWHERE && verdict != VERDICT_CONFLICT;
}

static bool waits(const struct merge *merge, const struct change *change)
{
    return is_held(merge, change) || (verdict_of(merge, change) == VERDICT_UNWANTED &&
                                      change_is_pending(change) && !change_is_void(change));
}

/* Holds back a change that was to land. Returns whether it was. */
static bool block(const struct merge *merge, const struct change *change)
{
    if (verdict_of(merge, change) == VERDICT_UNWANTED || is_held(merge, change))
        return false;
    outcome_of(merge, change)->verdict = VERDICT_BLOCKED;
    return true;
}

static bool block_if_written(const struct merge *merge, const struct change *change)
{
    enum merge_verdict verdict = verdict_of(merge, change);

    return (verdict == VERDICT_WRITE || verdict == VERDICT_CONFLICT) && block(merge, change);
}

/* A folder and what is in it depend on each other. Returns whether it held anything back. */
static bool block_nested(const struct merge *merge, const struct change *outer)
{
    enum kind seen = outcome_of(merge, outer)->seen.kind;
    bool is_in_the_way = seen != KIND_NONE && seen != KIND_DIR && waits(merge, outer);
    bool blocked = false, any_waits = false, any_goes = false;

    for (const struct change *inner = outer + 1; changes_nest(merge->changes, outer, inner);
         inner++) {
        if (is_in_the_way)
            blocked |= block_if_written(merge, inner);
        any_waits |= waits(merge, inner);
        any_goes |= verdict_of(merge, inner) == VERDICT_WRITE;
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

        if (file && waits(merge, file))
            return block_if_written(merge, change);
    }
    return false;
}

/* A branch, its index and the files that its commits change make sense only beside each other. */
static bool holds_repository(const struct merge *merge, const struct change *change)
{
    if (!is_held(merge, change) || verdict_of(merge, change) == VERDICT_ELSEWHERE)
        return false;
    return change_is_git_data(change) ||
           (change->tracking && position_of(merge, change->checkout)->refs);
}

static bool goes_with_repository(const struct merge *merge, const struct change *change)
{
    const struct position *position = position_of(merge, change->checkout);

    if (change_is_git_data(change))
        return true;
    if (change->git != GIT_NONE) /* a config or a hook needs only that its folder is there */
        return changes_checkout(merge->changes, change->checkout)->is_new;
    return !change->ignored && position->refs && position->has_moved;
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

            if (change->partner && waits(merge, change->partner))
                again |= block_if_written(merge, change);
            if (change->database)
                again |= block_database(merge, change);
            again |= block_nested(merge, change);
        }
    }
}

/* A file that arrives only on a branch is judged by that branch's commits. */
static void hold_sensitive(const struct merge *merge)
{
    CHANGES_FOREACH (change, merge->changes) {
        enum merge_verdict *verdict = &outcome_of(merge, change)->verdict;

        if (change->sensitive && (*verdict == VERDICT_WRITE || *verdict == VERDICT_CONFLICT))
            *verdict = VERDICT_SENSITIVE;
    }
}

int merge_judge(struct merge *merge)
{
    CHANGES_FOREACH (change, merge->changes)
        if (change->left_out && verdict_of(merge, change) == VERDICT_WRITE)
            outcome_of(merge, change)->verdict = VERDICT_LEFT_OUT;
    if (merge_repositories(merge) < 0 || merge_read_indexes(merge) < 0)
        return -1;
    CHANGES_FOREACH (change, merge->changes)
        if (!change_is_git_value(change) && verdict_of(merge, change) == VERDICT_WRITE &&
            merge_file(merge, change) < 0)
            return -1;
    CHANGES_FOREACH (change, merge->changes)
        merge_guard_undo(merge, change);
    merge_places(merge);
    if (merge_checkouts(merge) < 0)
        return -1;
    if (!merge->options.sensitive)
        hold_sensitive(merge);
    block_dependents(merge);
    return 0;
}

/* Which changes an apply is to take: those that were asked for, and what they cannot go without. */

static bool want_alone(const struct merge *merge, const struct change *change)
{
    if (!change || !change_is_pending(change) || verdict_of(merge, change) == VERDICT_WRITE)
        return false;
    outcome_of(merge, change)->verdict = VERDICT_WRITE;
    return true;
}

/* With a change go the other half of its rename, its database, and the new folders above it. */
static void want(const struct merge *merge, const struct change *change)
{
    if (!want_alone(merge, change))
        return;
    want(merge, change->partner);
    for (const char *const *suffix = database_suffixes; change->database && *suffix; suffix++)
        want(merge, database_file(merge->changes, change, *suffix));

    AUTO_FREE char *parent = path_parent(change->path);
    const struct change *above = changes_find(merge->changes, change->tree, parent);
    if (above && above->before.kind != KIND_DIR && above->after.kind == KIND_DIR &&
        !change_is_void(change))
        want(merge, above);
}

static bool is_wanted_unnamed(const struct changes *changes, const struct change *change,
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

/* A part of git's data stands for all of its repository, with the files that git's changes touch.
 */
static void want_repository(const struct merge *merge, const struct change *named)
{
    const struct changes *changes = merge->changes;

    CHANGES_FOREACH (change, changes)
        if (change_repository(changes, change) == change_repository(changes, named) &&
            (change_is_git_data(change) || change->tracking) &&
            (!change_is_beside(changes, change) || change->checkout == named->checkout))
            want(merge, change);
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

static int want_named(const struct merge *merge, const char *path,
                      const struct selection *selection)
{
    const struct changes *changes = merge->changes;
    AUTO_FREE bool *done = xalloc((changes->checkout_count + 1) * sizeof *done);
    bool matches = false;

    CHANGES_FOREACH (change, changes) {
        if (!is_named(changes, change, path, selection))
            continue;
        matches |= !change_is_void(change) || change_is_listed(changes, change);
        want(merge, change);
        if (change_is_git_data(change) && !done[change->checkout])
            want_repository(merge, change);
        done[change->checkout] |= change_is_git_data(change);
    }
    if (!matches)
        return fail("run %s has no pending change at %s; `motte diff %s --stat` lists them%s",
                    merge->set->id, path, merge->set->id,
                    selection->ignored ? "" : ", and --ignored takes those that git ignores");
    return 0;
}

int merge_select(const struct merge *merge, const struct selection *selection)
{
    STRV_FOREACH (path, &selection->paths)
        if (want_named(merge, path, selection) < 0)
            return -1;
    CHANGES_FOREACH (change, merge->changes)
        if (!selection->paths.count && is_wanted_unnamed(merge->changes, change, selection))
            want(merge, change);
    return 0;
}
