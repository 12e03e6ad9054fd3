#include "supervisor/plan/caches.h"

#include "box/paths.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "supervisor/network/gateway_config.h"
#include "supervisor/plan/plan.h"

/* No link of the host's is followed, since nothing of the host's is at that place in the box. */
static char *place_in_box(const char *home, const char *named)
{
    const char *in_home = path_within(named, user_home());

    return in_home ? path_absolute(home, in_home) : xstrdup(named);
}

/* The mount that leaves no room for a cache at `path`, or NULL. */
static const struct mount *find_obstacle(const struct mount_plan *mounts, const char *path)
{
    const struct mount *above = mount_plan_find(mounts, path);
    struct stat status;

    FOREACH (mount, mounts)
        if (path_within(mount->path, path) && !mount_is_cover(mount) &&
            !(mount->kind == MOUNT_SCRATCH && mount->is_explicit && mount == above))
            return mount;
    if (!above || above->kind == MOUNT_SCRATCH || above->kind == MOUNT_FOLDER ||
        (above->kind == MOUNT_OWN && above->writable))
        return NULL;
    /* Among the host's files motte makes no mount point, and covers nothing that the box writes. */
    return !mount_plan_shows(mounts, path) || mount_plan_writes(mounts, path) ||
                   lstat(path, &status) < 0 || !S_ISDIR(status.st_mode)
               ? above
               : NULL;
}

static int choose_paths(const struct box_plan *plan, struct strv *paths)
{
    STRV_FOREACH (named, &plan->policy->caches) {
        AUTO_FREE char *path = place_in_box(plan->boundary.home, named);

        if (is_reserved(path) || path_within(plan->boundary.home, path) ||
            path_within(plan->context->workspace, path))
            return fail("%s cannot be a cache; name a folder inside the home, such as ~/.npm, or "
                        "keep the whole home with `filesystem.home`",
                        named);

        const struct mount *obstacle = find_obstacle(&plan->mounts, path);
        if (obstacle && obstacle->kind == MOUNT_OVERLAY)
            say("the cache %s is not kept, because the workspace has no such folder", path);
        else if (obstacle)
            say("the cache %s is not kept, because the box has %s there", path, obstacle->path);
        else
            strv_add_once(paths, path);
    }
    return 0;
}

static bool may_read_untrusted(const struct policy *run)
{
    BOXES_FOREACH (box, run) {
        if (box->egress == EGRESS_PUBLIC)
            return true;
        FOREACH (rule, &box->rules.allow)
            if (rule->untrusted)
                return true;
    }
    return false;
}

static int add_cache(struct caches *caches, struct mount_plan *mounts,
                     const struct workspace_store *store, const char *path)
{
    struct run_context *context = caches->context;

    caches->items = xgrow(caches->items, caches->count, sizeof *caches->items);

    struct cache *cache = &caches->items[caches->count++];
    if (cache_take(store, path, context->identity.host_uid, context->identity.host_gid, cache) < 0)
        return -1;

    struct mount *mount =
        mount_plan_add(mounts, cache->files ? MOUNT_OWN : MOUNT_SCRATCH, path, cache->files);
    mount->writable = mount->is_explicit = true;
    mount->mode = 0755;
    if (!cache->files)
        say("another run is using the cache %s, so this one gets an empty folder there", path);
    if (!cache->is_untrusted)
        return 0;
    say("the cache %s may hold untrusted content, so `after_untrusted` applies from the start; "
        "`motte caches reset` empties it",
        path);
    return gateway_counters_mark_untrusted(&context->counters);
}

static bool has_read_untrusted(const struct caches *caches)
{
    if (caches->context->counters < 0) /* no gateway has started */
        return false;

    struct run_totals totals = gateway_counters_read(caches->context->counters);
    return totals.has_read_untrusted;
}

static int mark_all(const struct caches *caches, bool is_untrusted)
{
    FOREACH (cache, caches)
        if (cache->files && cache_mark(cache, is_untrusted) < 0)
            return -1;
    return 0;
}

int caches_plan(struct box_plan *plan)
{
    const struct run_context *context = plan->context;
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    AUTO_STRV struct strv paths = {0};

    plan->caches.context = plan->context;
    if (choose_paths(plan, &paths) < 0)
        return -1;
    if (!paths.count)
        return 0;

    AUTO_FREE char *dir = state_workspace_dir(context->workspace);
    if (workspace_store_lock(context->state, dir, &store) < 0)
        return -1;
    STRV_FOREACH (path, &paths)
        if (add_cache(&plan->caches, &plan->mounts, &store, path) < 0)
            return -1;
    return mount_plan_settle(&plan->mounts);
}

int caches_begin(const struct caches *caches)
{
    return may_read_untrusted(caches->context->policy) || has_read_untrusted(caches)
               ? mark_all(caches, true)
               : 0;
}

int caches_finish(const struct caches *caches)
{
    return caches->count ? mark_all(caches, has_read_untrusted(caches)) : 0;
}

json_t *caches_describe(const struct caches *caches)
{
    json_t *rows = caches->count ? allocated(json_array()) : NULL;

    FOREACH (cache, caches) {
        const char *state = !cache->files ? "in_use" : cache->is_new ? "new" : "kept";

        json_array_append_new(rows, json_pack("{so ss sb}", "path", json_bytes(cache->path),
                                              "state", state, "untrusted", cache->is_untrusted));
    }
    return rows;
}

void caches_free(struct caches *caches)
{
    FOREACH (cache, caches)
        cache_close(cache);
    free(caches->items);
    *caches = (struct caches){0};
}
