#include "workspace/store.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/mirror/mirror.h"
#include "workspace/plan.h"

#include <sys/file.h>

#define RETIRED "retired-"

static const char *const mirror_prefixes[WORKSPACE_TREES_MAX] = {"work-", "git-"};

int workspace_store_lock(const struct state *state, const char *dir, struct workspace_store *store)
{
    struct stat status = {0};

    *store = (struct workspace_store){state, path_join(state->path, dir), -1};
    while (status.st_nlink == 0) { /* gc may remove an empty workspace store while we wait for it */
        fd_close(&store->fd);
        store->fd = make_beneath(state->fd, dir, 0700);
        if (store->fd < 0 || TEMP_FAILURE_RETRY(flock(store->fd, LOCK_EX)) < 0 ||
            fstat(store->fd, &status) < 0)
            return fail_errno("cannot open %s", store->path);
    }
    return 0;
}

void workspace_store_close(struct workspace_store *store)
{
    free(take(&store->path));
    fd_close(&store->fd);
}

/* Only a marker's name matters, so a hard link to a file of the run saves creating an inode. */
static int add_marker(const struct workspace_store *store, const char *folder, const char *name,
                      const struct run *run)
{
    AUTO_FD int dir = make_beneath(store->fd, folder, 0700);

    if (dir < 0 || (linkat(run->fd, "run.json", dir, name, 0) < 0 &&
                    mknodat(dir, name, S_IFREG | 0600, 0) < 0 && errno != EEXIST))
        return fail_errno("cannot write in %s", store->path);
    return 0;
}

int workspace_store_claim(const struct workspace_store *store, const char *what,
                          const struct run *run)
{
    AUTO_FREE char *name = xformat("%s.%s", what, run->id);

    return add_marker(store, "claims", name, run);
}

int workspace_store_mark_open(const struct workspace_store *store, const struct run *run)
{
    return run_derived_name(run) ? 0 : add_marker(store, "open", run->id, run);
}

static const char *run_of_marker(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot ? dot + 1 : name;
}

/* Lists the markers in a store's folder, removing those of run `dropped` and of deleted runs. */
static int prune_markers(const struct state *state, int dir, const char *folder,
                         const char *dropped, struct strv *kept)
{
    AUTO_FD int fd = open_folder(dir, folder);
    AUTO_STRV struct strv names = {0};

    if (fd < 0 || list_dir(fd, "", &names) < 0)
        return errno == ENOENT ? 0 : fail_errno("cannot list %s in %s", folder, state->path);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *info = xformat("runs/%s/run.json", run_of_marker(name));

        if (!text_is(run_of_marker(name), dropped) &&
            (faccessat(state->fd, info, F_OK, 0) == 0 || errno != ENOENT))
            strv_add(kept, name);
        else if (remove_tree(fd, name) < 0)
            return fail_errno("cannot remove %s/%s in %s", folder, name, state->path);
    }
    return 0;
}

static int prune_workspace_markers(const struct state *state, const char *workspace,
                                   const char *folder, const char *dropped, struct strv *kept)
{
    AUTO_FREE char *dir = state_workspace_dir(workspace), *path = path_join(dir, folder);

    return prune_markers(state, state->fd, path, dropped, kept);
}

int workspace_store_list_claimed(const struct workspace_store *store, struct strv *claimed)
{
    AUTO_STRV struct strv claims = {0};

    if (prune_markers(store->state, store->fd, "claims", "", &claims) < 0)
        return -1;
    STRV_FOREACH (claim, &claims)
        if (strchr(claim, '.'))
            strv_take(claimed, xstrndup(claim, (size_t)(strrchr(claim, '.') - claim)));
    return 0;
}

int workspace_store_drop_stale_marks(const struct workspace_store *store)
{
    AUTO_STRV struct strv open = {0};

    return prune_markers(store->state, store->fd, "open", "", &open);
}

static int64_t updated_ns(int mirrors, const char *mirror_id)
{
    AUTO_FREE char *index = path_join(mirror_id, "index");
    struct stat status;

    return fstatat(mirrors, index, &status, 0) < 0 ? 0 : timespec_ns(status.st_mtim);
}

static int latest_first(const void *left, const void *right, void *mirrors)
{
    int64_t a = updated_ns(*(int *)mirrors, *(char *const *)left);
    int64_t b = updated_ns(*(int *)mirrors, *(char *const *)right);

    return (a < b) - (a > b);
}

/* The mirror that was updated last comes first: it is the likeliest to be up to date. */
static int list_mirrors(int mirrors, const char *prefix, struct strv *ids)
{
    AUTO_STRV struct strv names = {0};

    if (list_dir(mirrors, "", &names) < 0)
        return -1;
    STRV_FOREACH (name, &names)
        if (text_after(name, prefix))
            strv_add(ids, name);
    if (ids->count > 1)
        qsort_r(ids->items, ids->count, sizeof *ids->items, latest_first, &mirrors);
    return 0;
}

/* Lists the idle mirrors except the latest of each tree, which the next run will update. */
static void list_surplus(const struct workspace_store *store, int mirrors, struct strv *surplus)
{
    AUTO_STRV struct strv claimed = {0};

    if (workspace_store_list_claimed(store, &claimed) < 0)
        return;
    for (size_t tree = 0; tree < COUNT(mirror_prefixes); tree++) {
        AUTO_STRV struct strv ids = {0};
        size_t idle = 0;

        list_mirrors(mirrors, mirror_prefixes[tree], &ids);
        STRV_FOREACH (mirror_id, &ids)
            if (!strv_has(&claimed, mirror_id) && idle++)
                strv_add(surplus, mirror_id);
    }
}

/* Only renames them, so that the lock is soon free again. Returns whether there were any. */
static bool retire_surplus(const struct workspace_store *store, int mirrors)
{
    AUTO_STRV struct strv surplus = {0};
    bool any = false;

    if (flock(store->fd, LOCK_EX | LOCK_NB) < 0)
        return false;
    list_surplus(store, mirrors, &surplus);
    STRV_FOREACH (mirror_id, &surplus) {
        AUTO_FREE char *name = xformat(RETIRED "%s-%jx", mirror_id, (uintmax_t)clock_ns());

        any |= renameat(mirrors, mirror_id, mirrors, name) == 0;
    }
    flock(store->fd, LOCK_UN);
    return any;
}

/*
 * This never waits for the lock, which a run can hold for as long as a copy takes. Nothing is
 * missed: a run that holds the lock calls this when it ends, and this loop tries again on its next
 * turn.
 */
static void remove_surplus_mirrors(const struct state *state, const char *workspace)
{
    AUTO_FREE char *dir = state_workspace_dir(workspace);
    AUTO_WORKSPACE_STORE struct workspace_store store = {state, path_join(state->path, dir),
                                                         open_folder(state->fd, dir)};
    AUTO_FD int mirrors = store.fd < 0 ? -1 : open_folder(store.fd, "mirrors");
    AUTO_STRV struct strv names = {0};

    if (mirrors < 0 || list_dir(mirrors, "", &names) < 0 || names.count < 2)
        return;
    for (bool again = true; again;) {
        AUTO_STRV struct strv retired = {0};

        again = retire_surplus(&store, mirrors);
        list_mirrors(mirrors, RETIRED, &retired);
        STRV_FOREACH (name, &retired)
            remove_tree(mirrors, name);
    }
}

int workspace_store_drop_claims(const struct state *state, const struct run *run)
{
    AUTO_STRV struct strv others = {0};

    if (prune_workspace_markers(state, run->workspace, "claims", run->id, &others) < 0)
        return -1;
    remove_surplus_mirrors(state, run->workspace);
    return 0;
}

int workspace_store_mark_closed(const struct state *state, const struct run *run)
{
    AUTO_FREE char *dir = state_workspace_dir(run->workspace);
    AUTO_FREE char *path = xformat("%s/open/%s", dir, run->id);

    if (unlinkat(state->fd, path, 0) < 0 && errno != ENOENT)
        return fail_errno("cannot remove %s in %s", path, state->path);
    return 0;
}

int workspace_open_runs(const struct state *state, const char *workspace, struct strv *ids)
{
    return prune_workspace_markers(state, workspace, "open", "", ids);
}

struct mirror_choice {
    const struct workspace_store *store;
    const struct workspace_request *request;
    const struct scan_scope *scope;
    struct scan_result *scanned;
    int mirrors;
    const char *delta; /* the name in the run's folder, while one may be tried; or NULL */
    struct workspace_tree *tree;
};

static bool try_delta(const struct mirror_choice *choice, const struct mirror *base)
{
    const struct run *run = choice->request->run;
    AUTO_FREE char *path =
        xformat("%s/runs/%s/%s", choice->store->state->path, run->id, choice->delta);
    AUTO_FD int fd = make_beneath(run->fd, choice->delta, 0700);
    struct mirror delta = {fd, path, base->uid, base->gid};
    bool needs_base;

    if (fd < 0 ||
        mirror_make_delta(&delta, base, choice->scope, choice->scanned, &needs_base) < 0) {
        remove_tree(run->fd, choice->delta);
        return false;
    }
    choice->tree->lower = path_join(path, "tree");
    choice->tree->base = needs_base ? path_join(base->path, "tree") : NULL;
    return true;
}

/* Returns 1 if that mirror can be used, and 0 if it is in use and too far out of date. */
static int try_mirror(const struct mirror_choice *choice, const char *mirror_id, bool is_claimed)
{
    AUTO_FREE char *path = xformat("%s/mirrors/%s", choice->store->path, mirror_id);
    AUTO_FD int fd = make_beneath(choice->mirrors, mirror_id, 0700);
    struct mirror mirror = {fd, path, choice->request->uid, choice->request->gid};

    if (fd < 0)
        return fail_errno("cannot make %s", path);
    if (is_claimed && !mirror_is_current(&mirror, choice->scope, choice->scanned))
        return choice->delta && try_delta(choice, &mirror);
    if (!is_claimed && mirror_update(&mirror, choice->scope, choice->scanned) < 0) {
        mirror_remove(choice->mirrors,
                      mirror_id); /* half a copy is of no use, and may fill the disk */
        return -1;
    }
    choice->tree->lower = path_join(path, "tree");
    return 1;
}

/* Only an overlay can join two layers, and `--from` needs the tree before one is mounted. */
static bool may_use_delta(const struct workspace_request *request)
{
    return inputs_is_copy(request->policy->inputs) && request->has_mounts && !request->from;
}

static char *unused_mirror_name(size_t tree, const struct strv *ids, const struct strv *claimed)
{
    for (unsigned number = 0;; number++) {
        AUTO_FREE char *mirror_id = xformat("%s%u", mirror_prefixes[tree], number);

        if (!strv_has(ids, mirror_id) && !strv_has(claimed, mirror_id))
            return take(&mirror_id);
    }
}

int workspace_store_take_mirror(const struct workspace_store *store,
                                const struct workspace_request *request, size_t number,
                                const struct scan_scope *scope, struct scan_result *scanned,
                                struct workspace_tree *tree)
{
    AUTO_STRV struct strv claimed = {0}, ids = {0};
    AUTO_FD int mirrors = make_beneath(store->fd, "mirrors", 0700);
    struct tree_file_name delta = tree_file_name("delta", number);
    struct mirror_choice choice = {
        store, request, scope, scanned, mirrors, may_use_delta(request) ? delta.text : NULL, tree};

    if (mirrors < 0 || list_mirrors(mirrors, mirror_prefixes[number], &ids) < 0)
        return fail_errno("cannot list the mirrors in %s", store->path);
    if (workspace_store_list_claimed(store, &claimed) < 0)
        return -1;
    strv_take(&ids, unused_mirror_name(number, &ids, &claimed));
    for (char **mirror_id = ids.items;;
         mirror_id++) { /* the last is not claimed, so it ends there */
        int result = try_mirror(&choice, *mirror_id, strv_has(&claimed, *mirror_id));

        if (result != 0)
            return result < 0 ? -1 : workspace_store_claim(store, *mirror_id, request->run);
        choice.delta = NULL; /* an older mirror is seldom nearer */
    }
}
