/*
 * Following the pointer shows the box a folder that the user never named, and whoever wrote the
 * workspace wrote the pointer. So it counts only if the other end agrees, and that end must lie
 * outside the workspace, where the same hand could not have written it.
 */
#include "workspace/gitlink.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/say.h"
#include "base/text.h"
#include "git/settings.h"
#include "workspace/node.h"

#include <limits.h>

static char *resolve(const char *dir, const char *path)
{
    AUTO_FREE char *whole = path_join(*path == '/' ? "" : dir, path);

    return realpath(whole, NULL);
}

/* The line after `prefix` in the regular file `name`, or NULL. */
static char *read_pointer(const char *dir, const char *name, const char *prefix)
{
    AUTO_FD int fd = open_folder(-1, dir);
    AUTO_FREE char *text = NULL;

    if (fd < 0 || read_regular(fd, name, PATH_MAX, &text) < 0 || !text_after(text, prefix))
        return NULL;

    size_t length = strlen(text);
    while (length > strlen(prefix) && strchr("\r\n", text[length - 1]))
        text[--length] = '\0';
    return xstrdup(text_after(text, prefix));
}

static bool leads_to(const char *dir, const char *path, const char *wanted)
{
    AUTO_FREE char *real = path ? resolve(dir, path) : NULL;

    return real && text_is(real, wanted);
}

static bool has(const char *dir, const char *name)
{
    AUTO_FREE char *path = resolve(dir, name);

    return path != NULL;
}

/* COMMON/worktrees/NAME, whose `gitdir` names our .git and whose `commondir` names COMMON. */
static char *common_of_worktree(const char *workspace, const char *own)
{
    AUTO_FREE char *list = path_parent(own), *common = path_parent(list);
    AUTO_FREE char *back = read_pointer(own, "gitdir", ""),
                   *up = read_pointer(own, "commondir", "");
    AUTO_FREE char *dot_git = path_join(workspace, ".git");

    if (!text_is(path_name(list), "worktrees") || !leads_to(own, back, dot_git) ||
        !leads_to(own, up, common))
        return NULL;
    return take(&common);
}

static char *common_of_submodule(const char *workspace, const char *own)
{
    AUTO_FREE char *config = path_join(own, "config");
    AUTO_FREE char *back = git_config_value(config, "core.worktree");

    return leads_to(own, back, workspace) ? xstrdup(own) : NULL;
}

bool gitlink_follow(const char *workspace, char **own, char **common)
{
    AUTO_FREE char *pointer = read_pointer(workspace, ".git", "gitdir: ");
    AUTO_FREE char *folder = pointer ? resolve(workspace, pointer) : NULL;

    if (!pointer || (folder && path_within(folder, workspace)))
        return false;

    AUTO_FREE char *shared = !folder                    ? NULL
                             : has(folder, "commondir") ? common_of_worktree(workspace, folder)
                                                        : common_of_submodule(workspace, folder);
    if (!shared || !has(folder, "HEAD") || !has(shared, "objects") || !has(shared, "refs")) {
        say_problem(".git points at %s, which does not point back here, so the box will not see "
                    "it; if you moved this worktree, run `git worktree repair`",
                    pointer);
        return false;
    }
    if (path_within(workspace, shared)) {
        say_problem("this worktree lies inside its own git folder, %s, so the box will not see "
                    "that; run motte from there",
                    shared);
        return false;
    }
    *own = take(&folder);
    *common = take(&shared);
    return true;
}
