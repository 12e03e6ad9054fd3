#include "workspace/shelf.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/mirror.h"

#include <sys/file.h>

int shelf_lock(const struct state *state, const char *dir, struct shelf *shelf)
{
    struct stat status = {0};

    *shelf = (struct shelf){state, path_join(state->path, dir), -1};
    while (status.st_nlink == 0) { /* gc may remove an empty shelf while we wait for it */
        fd_close(&shelf->fd);
        shelf->fd = make_beneath(state->fd, dir, 0700);
        if (shelf->fd < 0 || TEMP_FAILURE_RETRY(flock(shelf->fd, LOCK_EX)) < 0 ||
            fstat(shelf->fd, &status) < 0)
            return fail_errno("cannot open %s", shelf->path);
    }
    return 0;
}

void shelf_close(struct shelf *shelf)
{
    free(take(&shelf->path));
    fd_close(&shelf->fd);
}

/* Only its name counts, so a link to a file of the run saves making an inode. */
static int mark(const struct shelf *shelf, const char *folder, const char *name,
                const struct run *run)
{
    AUTO_FD int dir = make_beneath(shelf->fd, folder, 0700);

    if (dir < 0 || (linkat(run->fd, "run.json", dir, name, 0) < 0 &&
                    mknodat(dir, name, S_IFREG | 0600, 0) < 0 && errno != EEXIST))
        return fail_errno("cannot write in %s", shelf->path);
    return 0;
}

int shelf_claim(const struct shelf *shelf, const char *what, const struct run *run)
{
    AUTO_FREE char *name = xformat("%s.%s", what, run->id);

    return mark(shelf, "claims", name, run);
}

int shelf_mark_open(const struct shelf *shelf, const struct run *run)
{
    return mark(shelf, "open", run->id, run);
}

static const char *run_of_mark(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot ? dot + 1 : name;
}

/* Adds the marks in a folder of a shelf. Drops those of run `dropped`, and of runs that are gone.
 */
static int sift_marks(const struct state *state, int dir, const char *folder, const char *dropped,
                      struct strv *kept)
{
    AUTO_FD int fd = open_folder(dir, folder);
    AUTO_STRV struct strv names = {0};

    if (fd < 0 || list_dir(fd, "", &names) < 0)
        return errno == ENOENT ? 0 : fail_errno("cannot list %s in %s", folder, state->path);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *info = xformat("runs/%s/run.json", run_of_mark(name));

        if (!text_is(run_of_mark(name), dropped) &&
            (faccessat(state->fd, info, F_OK, 0) == 0 || errno != ENOENT))
            strv_add(kept, name);
        else if (remove_tree(fd, name) < 0)
            return fail_errno("cannot remove %s/%s in %s", folder, name, state->path);
    }
    return 0;
}

static int sift_workspace_marks(const struct state *state, const char *workspace,
                                const char *folder, const char *dropped, struct strv *kept)
{
    AUTO_FREE char *dir = state_workspace_dir(workspace), *path = path_join(dir, folder);

    return sift_marks(state, state->fd, path, dropped, kept);
}

int shelf_list_claimed(const struct shelf *shelf, struct strv *claimed)
{
    AUTO_STRV struct strv claims = {0};

    if (sift_marks(shelf->state, shelf->fd, "claims", "", &claims) < 0)
        return -1;
    STRV_FOREACH (claim, &claims)
        if (strchr(claim, '.'))
            strv_take(claimed, xstrndup(claim, (size_t)(strrchr(claim, '.') - claim)));
    return 0;
}

int shelf_drop_stale_marks(const struct shelf *shelf)
{
    AUTO_STRV struct strv open = {0};

    return sift_marks(shelf->state, shelf->fd, "open", "", &open);
}

int shelf_drop_claims(const struct state *state, const struct run *run)
{
    AUTO_STRV struct strv others = {0};

    return sift_workspace_marks(state, run->workspace, "claims", run->id, &others);
}

int shelf_mark_closed(const struct state *state, const struct run *run)
{
    AUTO_FREE char *dir = state_workspace_dir(run->workspace);
    AUTO_FREE char *path = xformat("%s/open/%s", dir, run->id);

    if (unlinkat(state->fd, path, 0) < 0 && errno != ENOENT)
        return fail_errno("cannot remove %s in %s", path, state->path);
    return 0;
}

int workspace_open_runs(const struct state *state, const char *workspace, struct strv *ids)
{
    return sift_workspace_marks(state, workspace, "open", "", ids);
}

int shelf_take_mirror(const struct shelf *shelf, const struct workspace_request *request,
                      size_t tree, const struct scope *scope, struct survey *survey, char **copy)
{
    AUTO_STRV struct strv claimed = {0};

    if (shelf_list_claimed(shelf, &claimed) < 0)
        return -1;
    for (unsigned number = 0;; number++) {
        AUTO_FREE char *slot = xformat("%s-%u", tree ? "git" : "work", number);
        AUTO_FREE char *dir = path_join("mirrors", slot), *path = path_join(shelf->path, dir);
        AUTO_FD int fd = make_beneath(shelf->fd, dir, 0700);
        struct mirror mirror = {fd, path, request->uid, request->gid};

        if (fd < 0)
            return fail_errno("cannot make %s", path);
        if (strv_has(&claimed, slot)) {
            if (!mirror_is_current(&mirror, scope, survey))
                continue;
        } else if (mirror_update(&mirror, scope, survey) < 0)
            return -1;
        *copy = path_join(path, "tree");
        return shelf_claim(shelf, slot, request->run);
    }
}
