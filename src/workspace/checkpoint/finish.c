#include "workspace/checkpoint/finish.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/database.h"
#include "workspace/mirror/copy.h"
#include "workspace/mirror/lower.h"
#include "workspace/mirror/scan.h"
#include "workspace/plan.h"

/* One tree. */
struct lower_copy {
    struct lower lower;
    int target;
    json_t *seen; /* its keys are the folders that were looked at */
};

static int copy_entry(void *context, const struct walk_entry *entry)
{
    int target = *(const int *)context;
    struct stat status;

    if (S_ISDIR(entry->status.st_mode)) {
        AUTO_FD int made = make_beneath(target, entry->path, S_IRWXU);

        return made < 0 ? -1 : 0;
    }
    if (!S_ISREG(entry->status.st_mode) || faccessat(target, entry->path, F_OK, 0) == 0)
        return 0;
    if (is_object_name(entry->name))
        return linkat(entry->dir, entry->name, target, entry->path, 0);

    AUTO_FD int from = open_regular(entry->dir, entry->name, &status);
    AUTO_FD int to = from < 0 ? -1
                              : open_beneath(target, entry->path, O_WRONLY | O_CREAT | O_EXCL,
                                             status.st_mode & ACCESSPERMS);
    return to < 0 ? -1 : copy_data(from, to, &status);
}

static bool lower_has(struct lower lower, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_FD int fd = open_beneath(lower_layer(lower, path), path, O_PATH | O_NOFOLLOW, 0);

    return fd >= 0;
}

/* A git folder is whole in one layer. */
static int keep_path(const struct lower_copy *copy, const char *path)
{
    if (!lower_has(copy->lower, "", path))
        return 0;

    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int dir = open_parent(lower_layer(copy->lower, path), path);
    AUTO_FD int made = make_beneath(copy->target, parent, S_IRWXU);
    if (made < 0 || walk_at(&(struct walk){copy_entry, (void *)&copy->target, TREE_DEPTH_MAX}, dir,
                            *path ? path_name(path) : ".", path) < 0)
        return fail_errno("cannot keep %s for the checkpoints", path);
    return 0;
}

static int keep_git_around(const struct lower_copy *copy, const char *folder)
{
    if (json_object_get(copy->seen, folder))
        return 0;
    json_object_set_new_nocheck(copy->seen, folder, json_true());

    AUTO_FREE char *parent = path_parent(folder), *dot_git = path_join(folder, ".git");
    if (*folder && keep_git_around(copy, parent) < 0)
        return -1;
    return keep_path(copy, lower_has(copy->lower, folder, "HEAD") &&
                                   lower_has(copy->lower, folder, "objects")
                               ? folder
                               : dot_git);
}

static int keep_for_path(const struct lower_copy *copy, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    size_t length = strlen(path);

    for (const char *const *suffix = database_suffixes + 1; *suffix; suffix++) {
        size_t stem = length - strlen(*suffix);
        AUTO_FREE char *database =
            length > strlen(*suffix) && text_is(path + stem, *suffix) ? xstrndup(path, stem) : NULL;

        if (database && keep_path(copy, database) < 0)
            return -1;
    }
    return keep_git_around(copy, parent);
}

static int keep_tree(const struct history *history, struct plan *plan, size_t tree,
                     const struct changes *changed)
{
    struct tree_file_name name = tree_file_name("lower", tree);
    AUTO_LOWER struct lower lower = LOWER_CLOSED;
    AUTO_FD int target = remove_tree(history->fd, name.text) < 0
                             ? -1
                             : make_beneath(history->fd, name.text, S_IRWXU);
    json_auto_t *seen = json_object();

    if (target < 0 || lower_open(plan->trees[tree].lower, plan->trees[tree].base, &lower) < 0)
        return fail_errno("cannot keep what the checkpoints need of the mirror");

    struct lower_copy copy = {lower, target, seen};
    if (keep_git_around(&copy, "") < 0)
        return -1;
    CHANGES_FOREACH (change, changed)
        if (change->tree == tree && keep_for_path(&copy, change->path) < 0)
            return -1;
    free(take(&plan->trees[tree].base));
    free(plan->trees[tree].lower);
    plan->trees[tree].lower = realpath(fd_path(target).text, NULL);
    return 0;
}

int history_finish(const struct history *history)
{
    AUTO_PLAN struct plan plan = {0};
    AUTO_CHANGES struct changes changed = {0};

    if (plan_exists(history->fd))
        return 0;
    if (plan_read(history->run->fd, &plan) < 0 || history_list_changes(history, &changed) < 0)
        return -1;
    for (size_t tree = 0; tree < plan.tree_count; tree++)
        if (keep_tree(history, &plan, tree, &changed) < 0)
            return -1;
    plan.is_partial = true;
    return plan_write(history->fd, &plan);
}
