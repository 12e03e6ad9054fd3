#include "workspace/home.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "workspace/gc.h"
#include "workspace/store.h"

#include <sys/file.h>

static char *claim_name(const char *name)
{
    return xformat("home-%s", name);
}

/* The marker lies in the workspace store, where no box can remove it. */
static char *marker_path(const char *path, const char *ending)
{
    AUTO_FREE char *homes = path_parent(path), *store = path_parent(homes);

    return xformat("%s/home-%s.%s", store, path_name(path), ending);
}

char *home_stubs_path(const char *path)
{
    return marker_path(path, "stubs");
}

int home_make_folder(int home, const char *path)
{
    AUTO_FD int dir = open_beneath(home, path, O_PATH | O_DIRECTORY, 0);
    struct stat owner;

    if (dir >= 0 || errno != ENOENT || !*path)
        return take_fd(&dir);

    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int above = home_make_folder(home, parent);
    if (above < 0 || (dir = make_beneath(above, path_name(path), S_IRWXU)) < 0 ||
        fstat(home, &owner) < 0 ||
        (owner.st_uid != geteuid() &&
         fchownat(dir, "", owner.st_uid, owner.st_gid, AT_EMPTY_PATH) < 0))
        return -1;
    return take_fd(&dir);
}

int home_mark_current(const char *path)
{
    AUTO_FREE char *marker = marker_path(path, "current");
    AUTO_FD int fd = open(marker, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);

    return fd < 0 ? fail_errno("cannot make %s", marker) : 0;
}

int home_lock_if_old(const char *path, int *lock)
{
    AUTO_FREE char *marker = marker_path(path, "current"), *homes = path_parent(path);

    if (access(marker, F_OK) == 0)
        return 0;
    *lock = open(homes, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock < 0 || flock(*lock, LOCK_EX) < 0)
        return fail_errno("cannot lock %s", homes);
    return access(marker, F_OK) < 0;
}

int home_take(const struct workspace_store *store, const struct workspace_request *request,
              char **path)
{
    /* Without namespaces root's box is root, and could not use the files of its other boxes. */
    bool is_root_box = !request->has_mounts && geteuid() == 0;
    AUTO_FREE char *name = xformat("%s%s", request->policy->home, is_root_box ? "+root" : "");
    AUTO_FREE char *claim = claim_name(name);
    AUTO_FD int homes = make_beneath(store->fd, "homes", 0700);

    /* The last box may have left its home with any mode. */
    if (homes < 0 || (mkdirat(homes, name, S_IRWXU) < 0 && errno != EEXIST) ||
        fchmodat(homes, name, S_IRWXU, 0) < 0 ||
        (!is_root_box &&
         fchownat(homes, name, request->uid, request->gid, AT_SYMLINK_NOFOLLOW) < 0))
        return fail_errno("cannot make the home '%s' in %s", name, store->path);
    *path = xformat("%s/homes/%s", store->path, name);
    return workspace_store_claim(store, claim, request->run);
}

bool home_exists(const struct state *state, const char *workspace, const char *name)
{
    AUTO_FREE char *dir = state_workspace_dir(workspace), *path = xformat("%s/homes/%s", dir, name);
    AUTO_FREE char *roots = xformat("%s+root", path);

    return faccessat(state->fd, path, F_OK, 0) == 0 || faccessat(state->fd, roots, F_OK, 0) == 0;
}

static int open_homes(const struct state *state, const char *workspace,
                      struct workspace_store *store, struct strv *names, struct strv *claimed)
{
    AUTO_FREE char *dir = state_workspace_dir(workspace);

    if (workspace_store_lock(state, dir, store) < 0)
        return -1;
    if (list_dir(store->fd, "homes", names) < 0 && errno != ENOENT)
        return fail_errno("cannot list the homes in %s", store->path);
    return workspace_store_list_claimed(store, claimed);
}

int home_list(const struct state *state, const char *workspace, json_t **rows)
{
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    AUTO_STRV struct strv names = {0}, claimed = {0};

    if (open_homes(state, workspace, &store, &names, &claimed) < 0)
        return -1;

    AUTO_FD int homes = open_folder(store.fd, "homes");
    *rows = allocated(json_array());
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *claim = claim_name(name), *path = xformat("%s/homes/%s", store.path, name);

        json_array_append_new(*rows, json_pack("{so so sI sb}", "id", json_bytes(name), "path",
                                               json_bytes(path), "bytes",
                                               (json_int_t)disk_usage(homes, name), "in_use",
                                               strv_has(&claimed, claim)));
    }
    return 0;
}

int home_reset(const struct state *state, const char *workspace, const char *name)
{
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    AUTO_STRV struct strv names = {0}, claimed = {0};
    AUTO_FREE char *claim = claim_name(name);

    if (open_homes(state, workspace, &store, &names, &claimed) < 0)
        return -1;
    if (!strv_has(&names, name))
        return fail("this folder has no home '%s'; `motte homes` lists them", name);
    if (strv_has(&claimed, claim))
        return fail("the home '%s' is in use; try again when that run has ended", name);

    AUTO_FD int homes = open_folder(store.fd, "homes");
    AUTO_FREE char *path = xformat("%s/homes/%s", store.path, name),
                   *marker = marker_path(path, "current");
    AUTO_FREE char *stubs = home_stubs_path(path);
    if (homes < 0 || remove_tree(homes, name) < 0 || (unlink(marker) < 0 && errno != ENOENT) ||
        (unlink(stubs) < 0 && errno != ENOENT))
        return fail_errno("cannot remove the home '%s'", name);
    return 0;
}
