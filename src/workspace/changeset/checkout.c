#include "workspace/changeset/checkout.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/git/settings.h"

#include <limits.h>

/* Reads the first line of a file: the user's version, or the box's if the user had none. */
static char *line_at(const struct capture *capture, size_t tree, const char *folder,
                     const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    const struct change *change = changes_find(capture->changes, tree, path);
    char *text = NULL;

    if (change)
        return content_value(&capture->set->content,
                             change->before.kind ? &change->before : &change->after);
    if (read_regular(lower_layer(capture->lowers[tree], path), path, PATH_MAX, &text) == 0)
        text[strcspn(text, "\r\n")] = '\0';
    return text;
}

/* The place in the trees of `pointer`, which is written in the folder `from`; or NULL. */
static char *locate(const struct capture *capture, size_t *tree, const char *from,
                    const char *pointer)
{
    const struct strv *trees = &capture->changes->trees;
    AUTO_FREE char *base = path_join(trees->items[*tree], from);
    AUTO_FREE char *path = pointer ? path_absolute(base, pointer) : NULL;

    for (size_t i = 0; path && i < trees->count; i++)
        if (path_within(path, trees->items[i])) {
            *tree = i;
            return xstrdup(path_within(path, trees->items[i]));
        }
    return NULL;
}

char *checkout_follow(const struct capture *capture, size_t tree, const char *work,
                      size_t *git_tree)
{
    AUTO_FREE char *pointer = line_at(capture, tree, work, ".git");

    *git_tree = tree;
    if (tree == 0 && !*work && capture->plan->own_git) { /* checked before the run */
        *git_tree = 1;
        return xstrdup(capture->plan->own_git);
    }
    return pointer ? locate(capture, git_tree, work, text_after(pointer, "gitdir: "))
                   : path_join(work, ".git");
}

bool checkout_is_unseen(const struct capture *capture, size_t tree, const char *folder)
{
    AUTO_FREE char *pointer = line_at(capture, tree, folder, "gitdir");
    AUTO_FREE char *place = locate(capture, &tree, folder, pointer);

    return pointer && (!place || changes_tree_is_beside(capture->changes, tree));
}

char *checkout_config(const struct capture *capture, size_t tree, const char *folder,
                      bool is_after_box)
{
    AUTO_FREE char *path = path_join(folder, "config");
    const struct change *change = changes_find(capture->changes, tree, path);

    if (change)
        return content_path(&capture->set->content,
                            is_after_box ? &change->after : &change->before);
    return path_join(capture->plan->trees[tree].lower ?: "/dev/null", path);
}

/* Takes `work` for the work tree if its `.git` leads back. */
static bool try_work(const struct capture *capture, struct checkout *checkout, size_t tree,
                     char *work)
{
    AUTO_FREE char *owned = work;
    size_t git_tree;
    AUTO_FREE char *folder = work ? checkout_follow(capture, tree, work, &git_tree) : NULL;

    if (!folder || git_tree != checkout->tree || !text_is(folder, checkout->folder))
        return false;
    checkout->work_tree = tree;
    checkout->work = take(&owned);
    return true;
}

static void find_work(const struct capture *capture, struct checkout *checkout)
{
    const char *folder = checkout->folder;
    size_t tree = checkout->tree;

    if (text_is(path_name(folder), ".git") &&
        try_work(capture, checkout, tree, path_parent(folder)))
        return;
    if (try_work(capture, checkout, 0, xstrdup("")))
        return;

    AUTO_FREE char *config = checkout_config(capture, tree, folder, checkout->is_new);
    AUTO_FREE char *dot_git = checkout->main ? line_at(capture, tree, folder, "gitdir") : NULL;
    AUTO_FREE char *pointer =
        dot_git ? path_parent(dot_git) : git_config_value(config, "core.worktree");
    char *work = locate(capture, &tree, folder, pointer);
    try_work(capture, checkout, tree, work);
}

/*
 * A new worktree's files are shown only where they differ from its commit, so it must be a new
 * folder.
 */
static bool is_valid_worktree(const struct capture *capture, const struct checkout *checkout)
{
    AUTO_FREE char *common = line_at(capture, checkout->tree, checkout->folder, "commondir");
    const struct change *top =
        checkout->work ? changes_find(capture->changes, checkout->work_tree, checkout->work) : NULL;

    return common && text_is(common, "../..") && top && top->before.kind == KIND_NONE &&
           (leads_to_worktrees(top->path) ||
            !plan_reason(capture->plan, top->tree, top->path, true));
}

static bool is_submodule(const char *folder)
{
    return text_after(folder, "modules/") || strstr(folder, "/modules/");
}

static bool is_new_folder(const struct capture *capture, size_t tree, const char *folder)
{
    const struct change *change = changes_find(capture->changes, tree, folder);

    return change && change->before.kind == KIND_NONE;
}

static size_t add(struct capture *capture, size_t tree, const char *folder, bool is_new)
{
    AUTO_FREE char *common = line_at(capture, tree, folder, "commondir");
    AUTO_FREE char *list = path_parent(folder), *main = path_parent(list);
    struct checkout checkout = {tree, (char *)folder, .is_new = is_new};
    bool is_linked = common && text_is(path_name(list), "worktrees");

    if (is_linked && !(checkout.main = checkout_of_folder(capture, tree, main,
                                                          is_new_folder(capture, tree, main))))
        return 0;

    AUTO_FREE char *config = checkout_config(capture, tree, folder, is_new);
    checkout.format = is_linked ? changes_checkout(capture->changes, checkout.main)->format
                                : git_format_read(config);
    find_work(capture, &checkout);

    AUTO_FREE char *work = checkout.work;
    if (is_new && !(is_new_folder(capture, tree, folder) &&
                    (is_linked ? is_valid_worktree(capture, &checkout)
                               : !common && work &&
                                     (text_is(path_name(folder), ".git") || is_submodule(folder)))))
        return 0;
    return changes_add_checkout(capture->changes, &checkout);
}

size_t checkout_of_folder(struct capture *capture, size_t tree, const char *folder, bool is_new)
{
    const struct changes *changes = capture->changes;

    for (size_t number = 1; number <= changes->checkout_count; number++)
        if (changes_checkout(changes, number)->tree == tree &&
            text_is(changes_checkout(changes, number)->folder, folder))
            return number;
    return add(capture, tree, folder, is_new);
}
