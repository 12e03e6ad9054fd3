/* Which changes an apply is to take: those that were asked for, and what they cannot go without. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/database.h"
#include "workspace/apply/merge.h"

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
