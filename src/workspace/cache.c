#include "workspace/cache.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"

#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

#define CACHES "caches"
#define FILES "files"
#define PATH "path"
#define UNTRUSTED "untrusted"

static char *folder_of(const char *path)
{
    return xformat(CACHES "/%.24s", hash_bytes(path, strlen(path)).hex);
}

/* errno is EWOULDBLOCK if a run has it. Only the holder of the store's lock calls this. */
static int lock_cache(const struct workspace_store *store, const char *folder)
{
    AUTO_FD int fd = open_beneath(store->fd, folder, O_RDONLY | O_DIRECTORY, 0);

    return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? -1 : take_fd(&fd);
}

static bool is_marked(int cache)
{
    return faccessat(cache, UNTRUSTED, F_OK, 0) == 0 || errno != ENOENT;
}

int cache_take(const struct workspace_store *store, const char *path, uid_t uid, gid_t gid,
               struct cache *cache)
{
    AUTO_FREE char *folder = folder_of(path);
    AUTO_FD int made = make_beneath(store->fd, folder, S_IRWXU);
    int fd = made < 0 ? -1 : lock_cache(store, folder);

    *cache = (struct cache){xstrdup(path), .fd = fd};
    if (fd < 0 && errno == EWOULDBLOCK)
        return 0;
    cache->is_new = mkdirat(fd, FILES, 0755) == 0;
    /* The last box may have left it with any mode. */
    if (fd < 0 || fchmodat(fd, FILES, 0755, 0) < 0 ||
        fchownat(fd, FILES, uid, gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        (utimensat(fd, PATH, NULL, 0) < 0 && replace_file(fd, PATH, path, strlen(path)) < 0))
        return fail_errno("cannot make the cache for %s in %s", path, store->path);
    cache->files = xformat("%s/%s/" FILES, store->path, folder);
    cache->is_untrusted = is_marked(fd);
    return 0;
}

int cache_mark(const struct cache *cache, bool is_untrusted)
{
    if (is_untrusted ? mknodat(cache->fd, UNTRUSTED, S_IFREG | 0600, 0) < 0 && errno != EEXIST
                     : remove_tree(cache->fd, UNTRUSTED) < 0)
        return fail_errno("cannot note what the cache for %s holds", cache->path);
    return 0;
}

void cache_close(struct cache *cache)
{
    free(take(&cache->path));
    free(take(&cache->files));
    fd_close(&cache->fd);
}

static int list_folders(const struct workspace_store *store, struct strv *folders)
{
    AUTO_STRV struct strv keys = {0};

    if (list_dir(store->fd, CACHES, &keys) < 0 && errno != ENOENT)
        return fail_errno("cannot list the caches in %s", store->path);
    STRV_FOREACH (key, &keys)
        strv_take(folders, path_join(CACHES, key));
    return 0;
}

static void add_row(const struct workspace_store *store, const char *folder, json_t *rows)
{
    AUTO_FD int fd = open_beneath(store->fd, folder, O_PATH | O_DIRECTORY, 0);
    AUTO_FD int lock = lock_cache(store, folder);
    AUTO_FREE char *path = NULL, *files = xformat("%s/%s/" FILES, store->path, folder);

    if (read_file(fd, PATH, PATH_MAX, &path, NULL) == 0)
        json_array_append_new(rows, json_pack("{so so sI sb sb}", "path", json_bytes(path),
                                              "folder", json_bytes(files), "bytes",
                                              (json_int_t)disk_usage(fd, FILES), "in_use", lock < 0,
                                              "untrusted", is_marked(fd)));
}

int cache_list(const struct state *state, const char *workspace, json_t **rows)
{
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    AUTO_FREE char *dir = state_workspace_dir(workspace);
    AUTO_STRV struct strv folders = {0};

    if (workspace_store_lock(state, dir, &store) < 0 || list_folders(&store, &folders) < 0)
        return -1;
    *rows = allocated(json_array());
    STRV_FOREACH (folder, &folders)
        add_row(&store, folder, *rows);
    return 0;
}

/* The files go first, so that a kill cannot leave some of them without their mark. */
static int remove_locked(const struct workspace_store *store, const char *folder, int cache)
{
    if (remove_tree(cache, FILES) < 0 || remove_tree(store->fd, folder) < 0)
        return fail_errno("cannot remove %s/%s", store->path, folder);
    return 0;
}

int cache_reset(const struct state *state, const char *workspace, const char *path)
{
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    AUTO_FREE char *dir = state_workspace_dir(workspace), *folder = folder_of(path);

    if (workspace_store_lock(state, dir, &store) < 0)
        return -1;

    AUTO_FD int cache = lock_cache(&store, folder);
    if (cache >= 0)
        return remove_locked(&store, folder, cache);
    if (errno == EWOULDBLOCK)
        return fail("the cache for %s is in use; try again when that run has ended", path);
    return errno == ENOENT
               ? fail("this folder has no cache for %s; `motte caches` lists them", path)
               : fail_errno("cannot open the cache for %s", path);
}

int cache_remove_old(const struct workspace_store *store, struct gc_totals *totals)
{
    AUTO_STRV struct strv folders = {0};
    struct stat used;

    if (list_folders(store, &folders) < 0)
        return -1;
    STRV_FOREACH (folder, &folders) {
        AUTO_FD int cache = lock_cache(store, folder);

        if (cache < 0 || (totals->age > 0 && fstatat(cache, PATH, &used, 0) == 0 &&
                          difftime(time(NULL), used.st_mtime) < totals->age)) {
            totals->caches_kept++;
            continue;
        }
        totals->bytes_freed += disk_usage(cache, FILES);
        totals->caches_removed++;
        if (remove_locked(store, folder, cache) < 0)
            return -1;
    }
    unlinkat(store->fd, CACHES, AT_REMOVEDIR);
    return 0;
}
