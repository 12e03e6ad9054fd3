/* Which changes git would ignore. The rules are the host's, so a box cannot hide its work. */
#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/classify.h"
#include "workspace/git.h"

/* Git refuses a path beyond a link, and does not know what a submodule tracks. */
static bool git_can_judge(int root, const char *folder)
{
    if (!*folder)
        return true;

    AUTO_FREE char *dot_git = path_join(folder, ".git"), *parent = path_parent(folder);
    AUTO_FD int fd = open_beneath(root, dot_git, O_PATH | O_NOFOLLOW, 0);
    return fd < 0 && errno == ENOENT && git_can_judge(root, parent);
}

static char *path_for_git(const struct change *change)
{
    return xformat("%s%s", change->path, change_is_folder(change) ? "/" : "");
}

/* In a live tree the box could have written the very rules that would hide its work. */
static bool ignore_rules_are_suspect(const struct changes *changes)
{
    for (size_t i = 0; changes->is_live && i < changes->count; i++)
        if (changes->items[i].git == GIT_CONTROL ||
            text_is(path_name(changes->items[i].path), ".gitignore"))
            return true;
    return false;
}

void mark_ignored(struct changes *changes)
{
    const char *workspace = changes->trees.items[0];
    AUTO_FREE char *top = git_top(workspace);
    AUTO_FD int root = open_folder(-1, workspace);
    AUTO_STRV struct strv paths = {0};

    if (!top || root < 0 || ignore_rules_are_suspect(changes))
        return;
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        AUTO_FREE char *folder =
            change_is_folder(change) ? xstrdup(change->path) : path_parent(change->path);

        if (change->tree == 0 && change->git == GIT_NONE && git_can_judge(root, folder))
            strv_take(&paths, path_for_git(change));
    }

    json_auto_t *ignored = paths.count ? git_ignored(workspace, &paths) : NULL;
    for (size_t i = 0; ignored && i < changes->count && changes->items[i].tree == 0; i++) {
        AUTO_FREE char *path = path_for_git(&changes->items[i]);

        changes->items[i].is_ignored = json_object_get(ignored, path) != NULL;
    }
}
