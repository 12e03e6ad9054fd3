/*
 * Git never runs on a box's git folder. It writes into a copy of the refs and the index, and the
 * files that it changed there then go into the box like any others.
 */
#include "workspace/apply/write_copy.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/write.h"
#include "workspace/changeset/collect.h"
#include "workspace/changeset/git_copy.h"

#include <fcntl.h>

static char *copy_root(const struct merge *merge, const char *side, size_t tree)
{
    AUTO_FREE char *name = xformat("%s-%zu", side, tree);

    return changeset_scratch(merge->set, name);
}

/* The file `shallow` is applied like any other, but git needs it first to take the commits. */
static int copy_shallow(const struct merge *merge, size_t number, const char *target)
{
    const struct change *change = changes_find_git(merge->changes, number, "shallow");
    AUTO_FREE char *path = path_join(target, "shallow");

    if (!change || decision_of(merge, change) != DECISION_WRITE)
        return 0;

    const struct node *node = &outcome_of(merge, change)->result;
    AUTO_FREE char *source = content_path(&merge->set->content, node);
    unlink(path);
    return node->kind && link(source, path) < 0 ? fail_errno("cannot copy %s", change->path) : 0;
}

static int copy_git_folders(const struct merge *merge, const struct changes *steps,
                            bool is_new_side)
{
    for (size_t number = 1; number <= merge->changes->checkout_count; number++) {
        const struct checkout *checkout = changes_checkout(merge->changes, number);
        const struct change *made = changes_find_git(steps, number, "");
        const char *folder = state_of(merge, number)->folder;
        AUTO_FREE char *root = copy_root(merge, is_new_side ? "new" : "old", checkout->tree);
        AUTO_FREE char *target = path_join(root, checkout->folder);

        if (!folder || (made && made->git == GIT_FOLDER ? !is_new_side : access(folder, F_OK) < 0))
            continue;
        if (git_copy_make(&(struct git_copy){merge->set, number,
                                             merge->root_paths.items[checkout->tree],
                                             COPY_UNCHANGED, target}) < 0 ||
            copy_shallow(merge, number, target) < 0)
            return -1;
    }
    return 0;
}

/* Git reads again each file that is as new as its index, so the index must keep its old time. */
static void adjust_git_file(const struct merge *merge, const struct changes *steps,
                            struct change *change)
{
    const char *name = path_name(change->path);
    struct stat status;
    bool is_mirrored =
        fstatat(merge->roots[change->tree], change->path, &status, AT_SYMLINK_NOFOLLOW) == 0;
    const struct change *file = changes_find(steps, change->tree, change->path);

    if (text_is(name, "index") && is_mirrored)
        change->time_ns = file_time_of(&status);
    if (change->after.kind == KIND_DIR && !change->before.kind &&
        (is_mirrored || (file && !change_is_git_value(file))))
        change->state = CHANGE_DROPPED;
    for (size_t number = 1; number <= merge->changes->checkout_count; number++) {
        const struct checkout *checkout = changes_checkout(merge->changes, number);
        const char *inner = path_within(change->path, checkout->folder);

        if (checkout->tree == change->tree && inner &&
            (text_is(inner, "config") || text_is(inner, "shallow")))
            change->state = CHANGE_DROPPED;
    }
}

static int collect_git_files(const struct merge *merge, const struct changes *steps,
                             struct changes *files)
{
    struct content copying = merge->set->content;

    copying.copies = true; /* and so the box's user can read them */
    changes_copy_layout(files, steps);
    for (size_t tree = 0; tree < merge->root_paths.count; tree++) {
        AUTO_FREE char *old = copy_root(merge, "old", tree), *new = copy_root(merge, "new", tree);
        AUTO_FD int upper = open_folder(-1, new), lower = open_folder(-1, old);

        if (upper >= 0 &&
            collect(tree, upper, (struct lower){lower, -1}, 1, &copying, NULL, files) < 0)
            return -1;
    }
    CHANGES_FOREACH (change, files)
        adjust_git_file(merge, steps, change);
    changes_prune(files);
    return 0;
}

int git_values_as_files(const struct merge *merge, struct changes *steps, const char *reason,
                        struct changes *files)
{
    AUTO_STRV struct strv roots = {0};

    for (size_t tree = 0; tree < merge->root_paths.count; tree++)
        strv_take(&roots, copy_root(merge, "new", tree));
    if (changeset_clear_scratch(merge->set) < 0 || copy_git_folders(merge, steps, false) < 0 ||
        copy_git_folders(merge, steps, true) < 0 ||
        git_values_write(&(struct step_writer){merge->set, steps, WRITE_INTO_COPY,
                                               .root_paths = roots.items, .reason = reason,
                                               .is_sync = merge->options.is_sync}) < 0 ||
        collect_git_files(merge, steps, files) < 0)
        return -1;
    CHANGES_FOREACH (step, steps) /* the rest of a new git folder is among those files */
        step->git = step->git == GIT_FOLDER ? GIT_NONE : step->git;
    return changeset_clear_scratch(merge->set);
}
