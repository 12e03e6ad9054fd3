/*
 * Following a `.git` file shows the box a folder that the user never named, and the file is as
 * untrusted as the workspace. So it is followed only if the git folder points back. That folder
 * must lie outside the workspace, where the workspace's author could not have written it.
 */
#include "workspace/git/gitlink.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/changeset/node.h"
#include "workspace/git/program.h"
#include "workspace/git/settings.h"
#include "workspace/workspace.h"

#include <limits.h>

#define PROOF "link"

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

/* The stat fields that git's index holds for a file, which an attacker cannot choose. */
struct index_stat {
    unsigned long seconds, nanoseconds, inode;
};

/* From what `git ls-files --debug` prints after a path. Returns the next path, or NULL. */
static const char *parse_cached(const char *text, struct index_stat *cached)
{
    const char *changed = text_after(text, "  ctime: "), *inode = strstr(text, "\tino: ");
    const char *flags = strstr(text, "\tflags: ");
    char *end;

    if (!changed || !inode || !flags || !strchr(flags, '\n'))
        return NULL;
    cached->seconds = strtoul(changed, &end, 10);
    cached->nanoseconds = *end == ':' ? strtoul(end + 1, NULL, 10) : 0;
    cached->inode = strtoul(inode + strlen("\tino: "), NULL, 10);
    return strchr(flags, '\n') + 1;
}

/* An inode number is used again, but by a file that was born later. No link is followed. */
static bool is_same_file(int top, const char *path, const struct index_stat *cached)
{
    AUTO_FD int fd = open_beneath(top, path, O_PATH | O_NOFOLLOW, 0);
    struct statx status;

    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME | STATX_CTIME, &status) < 0)
        return false;

    struct statx_timestamp born =
        status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_ctime;
    unsigned long seconds = (unsigned long)born.tv_sec;
    return (uint32_t)status.stx_ino == cached->inode &&
           (seconds < cached->seconds ||
            (seconds == cached->seconds && born.tv_nsec <= cached->nanoseconds));
}

/*
 * Whether the index has the inodes of most of the workspace's files. A few are not enough, because
 * `git status` in a forged workspace records those whose content the attacker guessed.
 */
static bool indexes_workspace(const char *workspace, const char *own)
{
    AUTO_STRV struct strv records = {0};
    AUTO_FD int top = open_folder(-1, workspace);
    size_t known = 0, same = 0;
    struct index_stat cached;

    git_run(&(struct git){own, workspace, .is_own = true},
            &(struct git_call){WORDS("ls-files", "-z", "--debug"), .output = &records,
                               .ends_in_nul = true});

    const char *path = records.count ? records.items[0] : NULL;
    for (size_t i = 1; path && i < records.count; i++) {
        const char *next = parse_cached(records.items[i], &cached);

        known++;
        same += next && is_same_file(top, path, &cached);
        path = next;
    }
    return same > known / 2;
}

/* Edits make that check fail over time, so its result is cached while `.git` is the same file. */
static bool is_separate_folder(const char *workspace, const char *own, int store)
{
    AUTO_FREE char *dot_git = path_join(workspace, ".git"), *config = path_join(own, "config");
    AUTO_FREE char *kept = NULL;
    struct stat file, folder;

    if (text_is(path_name(own), ".git") || lstat(dot_git, &file) < 0 || stat(own, &folder) < 0)
        return false;

    AUTO_FREE char *proof =
        xformat("%ju %jd.%ld %ju %s", (uintmax_t)file.st_ino, (intmax_t)file.st_ctim.tv_sec,
                file.st_ctim.tv_nsec, (uintmax_t)folder.st_ino, own);
    if (read_regular(store, WORKSPACE_STORE_GIT "/" PROOF, 2 * (size_t)PATH_MAX, &kept) == 0 &&
        text_is(kept, proof))
        return true;

    AUTO_FREE char *bare = git_config_value(config, "core.bare");
    if (!bare || !text_is(bare, "false") || !indexes_workspace(workspace, own))
        return false;

    AUTO_FD int cache = make_beneath(store, WORKSPACE_STORE_GIT, S_IRWXU);
    replace_file(cache, PROOF, proof, strlen(proof)); /* without it, the next run looks again */
    return true;
}

/* A submodule's git folder names its work tree. One made by --separate-git-dir does not. */
static char *common_of_own(const char *workspace, const char *own, int store)
{
    AUTO_FREE char *config = path_join(own, "config");
    AUTO_FREE char *back = git_config_value(config, "core.worktree");
    bool agrees = back ? leads_to(own, back, workspace) : is_separate_folder(workspace, own, store);

    return agrees ? xstrdup(own) : NULL;
}

static void refuse(const char *workspace, const char *pointer, const char *folder)
{
    AUTO_FREE char *command =
        text_command((char *const *)WORDS("git", "config", "core.worktree", workspace));
    bool is_separate = folder && !has(folder, "commondir") && !text_is(path_name(folder), ".git");

    say_problem(".git points at %s, which does not point back here, so the box will not see it; "
                "if %s, run `%s`",
                pointer,
                is_separate ? "that is this folder's repository" : "you moved this worktree",
                is_separate ? command : "git worktree repair");
}

bool gitlink_follow(const char *workspace, int store, char **own, char **common)
{
    AUTO_FREE char *pointer = read_pointer(workspace, ".git", "gitdir: ");
    AUTO_FREE char *folder = pointer ? resolve(workspace, pointer) : NULL;

    if (!pointer || (folder && path_within(folder, workspace)))
        return false;

    AUTO_FREE char *shared = !folder                    ? NULL
                             : has(folder, "commondir") ? common_of_worktree(workspace, folder)
                                                        : common_of_own(workspace, folder, store);
    if (!shared || !has(folder, "HEAD") || !has(shared, "objects") || !has(shared, "refs")) {
        refuse(workspace, pointer, folder);
        return false;
    }
    if (path_within(workspace, shared)) {
        say_problem("this worktree is inside its own git folder, %s, so the box will not see that; "
                    "run motte from there",
                    shared);
        return false;
    }
    *own = take(&folder);
    *common = take(&shared);
    return true;
}
