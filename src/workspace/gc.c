#include "workspace/gc.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "workspace/apply/rewritten.h"
#include "workspace/apply/transaction.h"
#include "workspace/review/shown.h"
#include "workspace/secrets/checked.h"

static uint64_t usage_at(int dir, const char *name, int depth)
{
    struct stat status;
    AUTO_STRV struct strv names = {0};

    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;

    uint64_t bytes = (uint64_t)status.st_blocks * S_BLKSIZE;
    AUTO_FD int fd =
        S_ISDIR(status.st_mode) && depth < TREE_DEPTH_MAX ? open_folder(dir, name) : -1;
    if (fd >= 0 && list_dir(fd, "", &names) == 0)
        STRV_FOREACH (inner, &names)
            bytes += usage_at(fd, inner, depth + 1);
    return bytes;
}

uint64_t disk_usage(int dir, const char *name)
{
    return usage_at(dir, name, 0);
}

static int remove_idle_mirrors(const struct shelf *shelf, struct upkeep *upkeep)
{
    AUTO_STRV struct strv slots = {0}, claimed = {0};
    AUTO_FD int mirrors = open_folder(shelf->fd, "mirrors");

    if (mirrors >= 0 ? list_dir(mirrors, "", &slots) < 0 : errno != ENOENT)
        return fail_errno("cannot list the mirrors in %s", shelf->path);
    if (shelf_list_claimed(shelf, &claimed) < 0)
        return -1;
    STRV_FOREACH (slot, &slots) {
        if (strv_has(&claimed, slot)) {
            upkeep->mirrors_kept++;
            continue;
        }

        /* The index goes first, so that it never describes half a copy. */
        AUTO_FD int fd = open_folder(mirrors, slot);
        upkeep->bytes_freed += disk_usage(mirrors, slot);
        if ((fd >= 0 && remove_tree(fd, "index") < 0) || remove_tree(mirrors, slot) < 0)
            return fail_errno("cannot remove the mirror %s in %s", slot, shelf->path);
        upkeep->mirrors_removed++;
    }
    return 0;
}

static int tidy_shelf(const struct state *state, const char *dir, struct upkeep *upkeep)
{
    static const char *const folders[] = {"mirrors", "homes", "claims"};
    AUTO_SHELF struct shelf shelf = SHELF_CLOSED;
    AUTO_STRV struct strv homes = {0};

    if (shelf_lock(state, dir, &shelf) < 0 || transaction_recover(&shelf) < 0 ||
        remove_idle_mirrors(&shelf, upkeep) < 0 || shelf_drop_stale_marks(&shelf) < 0)
        return -1;
    if (list_dir(shelf.fd, "homes", &homes) == 0)
        upkeep->homes_kept += homes.count;
    /* These fail, as they should, on a folder that still holds something. */
    unlinkat(shelf.fd, "git.json", 0);
    remove_tree(shelf.fd, SHELF_GIT);
    remove_tree(shelf.fd, CHECKED_DIR);
    if (unlinkat(shelf.fd, "open", AT_REMOVEDIR) == 0 || errno == ENOENT) { /* nothing is pending */
        unlinkat(shelf.fd, SHOWN_FILE, 0);
        unlinkat(shelf.fd, REWRITTEN_FILE, 0);
    }
    for (size_t i = 0; i < COUNT(folders); i++)
        unlinkat(shelf.fd, folders[i], AT_REMOVEDIR);
    unlinkat(state->fd, dir, AT_REMOVEDIR);
    return 0;
}

int upkeep_shelves(const struct state *state, struct upkeep *upkeep)
{
    AUTO_STRV struct strv keys = {0};

    if (list_dir(state->fd, "workspaces", &keys) < 0 && errno != ENOENT)
        return fail_errno("cannot list the workspaces in %s", state->path);
    STRV_FOREACH (key, &keys) {
        AUTO_FREE char *dir = path_join("workspaces", key);

        if (tidy_shelf(state, dir, upkeep) < 0)
            return -1;
    }
    return 0;
}
