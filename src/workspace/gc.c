#include "workspace/gc.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/walk.h"
#include "workspace/apply/rewritten.h"
#include "workspace/apply/transaction.h"
#include "workspace/cache.h"
#include "workspace/mirror/mirror.h"
#include "workspace/review/last_diff.h"
#include "workspace/secrets/clean_cache.h"

static int add_blocks(void *bytes, const struct walk_entry *entry)
{
    *(uint64_t *)bytes += (uint64_t)entry->status.st_blocks * S_BLKSIZE;
    return 0;
}

uint64_t disk_usage(int dir, const char *name)
{
    uint64_t bytes = 0;

    walk_at(&(struct walk){add_blocks, &bytes, TREE_DEPTH_MAX}, dir, name, "");
    return bytes;
}

static int remove_idle_mirrors(const struct workspace_store *store, struct gc_totals *totals)
{
    AUTO_STRV struct strv names = {0}, claimed = {0};
    AUTO_FD int mirrors = open_folder(store->fd, "mirrors");

    if (mirrors >= 0 ? list_dir(mirrors, "", &names) < 0 : errno != ENOENT)
        return fail_errno("cannot list the mirrors in %s", store->path);
    if (workspace_store_list_claimed(store, &claimed) < 0)
        return -1;
    STRV_FOREACH (name, &names) {
        if (strv_has(&claimed, name)) {
            totals->mirrors_kept++;
            continue;
        }

        totals->bytes_freed += disk_usage(mirrors, name);
        if (mirror_remove(mirrors, name) < 0)
            return fail_errno("cannot remove the mirror %s in %s", name, store->path);
        totals->mirrors_removed++;
    }
    return 0;
}

static int collect_store(const struct state *state, const char *dir, struct gc_totals *totals)
{
    static const char *const folders[] = {"mirrors", "homes", "claims"};
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    AUTO_STRV struct strv homes = {0};

    if (workspace_store_lock(state, dir, &store) < 0 || transaction_recover(&store) < 0 ||
        remove_idle_mirrors(&store, totals) < 0 || cache_remove_old(&store, totals) < 0 ||
        workspace_store_drop_stale_marks(&store) < 0)
        return -1;
    if (list_dir(store.fd, "homes", &homes) == 0)
        totals->homes_kept += homes.count;
    /* These fail, as they should, on a folder that still holds something. */
    unlinkat(store.fd, "git.json", 0);
    remove_tree(store.fd, WORKSPACE_STORE_GIT);
    remove_tree(store.fd, CLEAN_CACHE_DIR);
    if (unlinkat(store.fd, "open", AT_REMOVEDIR) == 0 || errno == ENOENT) { /* nothing is pending */
        unlinkat(store.fd, LAST_DIFF_FILE, 0);
        unlinkat(store.fd, REWRITTEN_FILE, 0);
    }
    for (size_t i = 0; i < COUNT(folders); i++)
        unlinkat(store.fd, folders[i], AT_REMOVEDIR);
    unlinkat(state->fd, dir, AT_REMOVEDIR);
    return 0;
}

int gc_stores(const struct state *state, struct gc_totals *totals)
{
    AUTO_STRV struct strv keys = {0};

    if (list_dir(state->fd, "workspaces", &keys) < 0 && errno != ENOENT)
        return fail_errno("cannot list the workspaces in %s", state->path);
    STRV_FOREACH (key, &keys) {
        AUTO_FREE char *dir = path_join("workspaces", key);

        if (collect_store(state, dir, totals) < 0)
            return -1;
    }
    return 0;
}
