#include "workspace/tracked.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/say.h"
#include "git/program.h"
#include "workspace/describe.h"

#include <string.h>

enum { CHUNK = 64 * 1024, OVERLAP = TREE_PATH_MAX + 1, VERSION_AT = 7, SPELT_VERSION_MAX = 3 };

/* In an index, a file's path ends in a NUL, and a folder's goes on with a slash. */
static bool mentions(const char *chunk, size_t length, const char *path)
{
    AUTO_FREE char *folder = xformat("%s/", path);

    return memmem(chunk, length, path, strlen(path) + 1) ||
           memmem(chunk, length, folder, strlen(folder));
}

/* Later versions shorten their paths, and a split index, with its "link", has them elsewhere. */
static bool may_track(int index, const struct hide *hide, const char *workspace)
{
    char chunk[CHUNK];
    ssize_t got = CHUNK;

    for (off_t at = 0; got == CHUNK; at += CHUNK - OVERLAP) {
        got = pread(index, chunk, CHUNK, at);
        if (got <= VERSION_AT)
            return false;
        if ((at == 0 && chunk[VERSION_AT] > SPELT_VERSION_MAX) ||
            memmem(chunk, (size_t)got, "link\0\0", sizeof "link\0"))
            return true;
        STRV_FOREACH (path, &hide->found)
            if (path_within(path, workspace) &&
                mentions(chunk, (size_t)got, path_within(path, workspace)))
                return true;
    }
    return false;
}

void tracked_warn(const struct hide *hide, const char *workspace, const char *git_folder)
{
    AUTO_STRV struct strv tracked = {0}, hidden = {0};
    struct stat status;

    if (!hide->found.count || say_is_quiet() || hide_matches(hide, git_folder, true))
        return;

    AUTO_FD int folder = open_folder(-1, git_folder);
    AUTO_FD int index = folder < 0 ? -1 : open_regular(folder, "index", &status);
    if (index < 0 || (hide->found.count < HIDE_FOUND_MAX && !may_track(index, hide, workspace)))
        return;
    git_run(&(struct git){.work_tree = workspace},
            &(struct git_call){WORDS("ls-files", "-z"), .output = &tracked, .ends_in_nul = true});
    STRV_FOREACH (path, &tracked) {
        AUTO_FREE char *absolute = path_join(workspace, path);

        if (hide_matches(hide, absolute, false))
            strv_add(&hidden, path);
    }

    AUTO_FREE char *names = name_some(&hidden);
    if (hidden.count)
        say("git tracks the hidden %s: the box can read what was committed, and `git commit -a` "
            "there commits a deletion; hide .git too, or have the box commit files by name",
            names);
}
