#include "workspace/changeset/capture.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"
#include "workspace/changeset/collect.h"
#include "workspace/changeset/lineage.h"
#include "workspace/changeset/snapshot.h"
#include "workspace/direct.h"
#include "workspace/git/program.h"

#include <limits.h>
#include <string.h>

/* Renames: a deletion and an addition with the same content */

/*
 * What the two halves of a rename have in common, or NULL for a change that is never one. They are
 * shown and applied as one, so neither may be ignored: moving a file out of sight is a deletion.
 */
static char *rename_key(const struct change *change, const struct node *node, bool by_name)
{
    if (!node_has_content(node) || !node->size || !*node->hash.hex || change->git != GIT_NONE ||
        change->partner || change->ignored || change->database)
        return NULL;
    return xformat("%s %d %zu %zu %s", node->hash.hex, node->kind, change->tree, change->checkout,
                   by_name ? path_name(change->path) : "");
}

/* For each key, the indexes of the deletions that have it, in reverse order. */
static json_t *group_deletions(const struct changes *changes, bool by_name)
{
    json_t *groups = allocated(json_object());

    for (size_t i = changes->count; i-- > 0;) {
        const struct change *change = &changes->items[i];
        AUTO_FREE char *key = rename_key(change, &change->before, by_name);

        if (!key || change->after.kind != KIND_NONE)
            continue;
        if (!json_object_get(groups, key))
            json_object_set_new_nocheck(groups, key, json_array());
        json_array_append_new(json_object_get(groups, key), json_integer((json_int_t)i));
    }
    return groups;
}

static void link_rename(struct change *half, struct change *other)
{
    half->partner = other;
    if (other->sensitive && !half->sensitive)
        half->sensitive = xstrdup(other->sensitive);
}

static void pair_renames(struct changes *changes, bool by_name)
{
    json_auto_t *groups = group_deletions(changes, by_name);

    for (size_t i = 0; i < changes->count; i++) {
        struct change *change = &changes->items[i];
        AUTO_FREE char *key = rename_key(change, &change->after, by_name);
        json_t *sources = key ? json_object_get(groups, key) : NULL;
        size_t count = json_array_size(sources);

        if (!count || change->before.kind != KIND_NONE)
            continue;

        struct change *source =
            &changes->items[json_integer_value(json_array_get(sources, count - 1))];
        json_array_remove(sources, count - 1);
        link_rename(change, source);
        link_rename(source, change);
    }
}

/* Among equal files, those that kept their name go together. */
static void find_renames(struct changes *changes)
{
    pair_renames(changes, true);
    pair_renames(changes, false);
}

/* The capture */

static bool has_beside(const struct capture_request *request)
{
    return !request->is_derived && faccessat(request->run->fd, RUN_BESIDE, F_OK, 0) == 0;
}

/* Most runs leave nothing, and then need no child. */
static int may_have_changes(const struct capture_request *request)
{
    const struct plan *plan = request->plan;
    AUTO_STRV struct strv names = {0};

    if (request->is_derived)
        return true;
    for (size_t tree = 0; !plan->is_direct && !request->load && tree < plan->tree_count; tree++) {
        struct tree_file_name upper = tree_file_name("upper", tree);

        /* The box may have locked its top folder, whose mode is not a change that motte keeps. */
        if (fchmodat(request->run->fd, upper.text, S_IRWXU, 0) < 0 ||
            list_dir(request->run->fd, upper.text, &names) < 0)
            return fail_errno("cannot open what the box wrote");
    }
    return names.count || plan->is_direct || plan->is_real_copy || request->load ||
           has_beside(request) || (request->from && request->from->count);
}

/* Landlock allows a hard link only from a folder that has the same rights as its destination. */
static int confine(const struct capture_request *request)
{
    const struct plan *plan = request->plan;
    struct fd_path run = fd_path(request->run->fd);
    AUTO_STRV struct strv writable = {0};

    strv_take(&writable, path_join(run.text, request->folder));
    if (request->shared)
        strv_add(&writable, request->shared->path);
    if (has_beside(request))
        strv_take(&writable, path_join(run.text, RUN_BESIDE));
    for (size_t tree = 0; tree < plan->tree_count; tree++)
        if (!plan->is_direct && !request->is_derived && !request->load) {
            strv_take(&writable, path_join(run.text, tree_file_name("upper", tree).text));
            strv_add(&writable, plan->trees[tree].lower);
            if (plan->trees[tree].base)
                strv_add(&writable, plan->trees[tree].base);
        }
    return confine_self(PROFILE_CAPTURE, PATH_RULES({LANDLOCK_WRITE, .paths = writable.items}));
}

static int collect_direct(const struct capture_request *request, size_t tree,
                          struct changes *changes)
{
    struct scan_scope scope = {request->plan->trees[tree].path};

    if (stat(request->state->path, &scope.state) < 0)
        return fail_errno("cannot look at %s", request->state->path);
    if (direct_compare(&scope, request->run->fd, tree_file_name("listing", tree).text, tree,
                       changes) < 0)
        return -1;
    CHANGES_FOREACH (change, changes)
        change->state = CHANGE_DROPPED;
    return 0;
}

static int collect_overlay(const struct capture_request *request, struct capture *job, size_t tree)
{
    AUTO_FD int upper = open_folder(request->run->fd, tree_file_name("upper", tree).text);

    if (upper < 0)
        return fail_errno("cannot open what the box wrote");
    return collect(tree, upper, job->lowers[tree],
                   job->plan->is_real_copy ? job->plan->written_ns : 0, &job->set->content, NULL,
                   job->changes);
}

static int collect_beside(const struct capture_request *request, struct capture *job)
{
    struct plan *plan = request->plan;
    size_t tree = plan->tree_count++;
    AUTO_FD int beside = open_folder(request->run->fd, RUN_BESIDE);

    plan->trees[tree].path = xstrdup("/");
    strv_add(&job->changes->trees, "/");
    if (beside < 0)
        return fail_errno("cannot open what the box wrote outside the workspace");
    if (collect(tree, beside, LOWER_CLOSED, 0, &job->set->content, NULL, job->changes) < 0)
        return -1;
    CHANGES_FOREACH (change, job->changes) /* the folders above the workspace are not the box's */
        if (change->tree == tree && path_within(plan->trees[0].path + 1, change->path))
            change->state = CHANGE_DROPPED;
    changes_prune(job->changes);
    return 0;
}

/* What both sides share stays as no-ops, so that the later stages do not look in the mirror for it.
 */
static void start_from_snapshot(const struct capture_request *request, struct changes *changes)
{
    AUTO_CHANGES struct changes between = {0};
    bool needs_packages = false;

    snapshot_compare(request->from, request->to ?: changes, WITH_SHARED, &between);
    CHANGES_FOREACH (change, changes)
        change->state = CHANGE_DROPPED;
    /* Installed packages are most of the files, and matter only to git and to each other. */
    CHANGES_FOREACH (change, &between)
        needs_packages |=
            !change_is_noop(change) &&
            (change->tree || is_in_packages(change->path) || strcasestr(change->path, ".git"));
    CHANGES_FOREACH (change, &between)
        if (!needs_packages && is_in_packages(change->path))
            change->state = CHANGE_DROPPED;
    changes_join(changes, &between);
    changes_prune(changes);
}

static int collect_trees(const struct capture_request *request, struct capture *job)
{
    const struct plan *plan = job->plan;

    job->changes->is_direct = plan->is_direct;
    for (size_t tree = 0; tree < plan->tree_count; tree++) {
        const char *lower = plan->trees[tree].lower ?: plan->trees[tree].path;

        strv_add(&job->changes->trees, plan->trees[tree].path);
        if (lower_open(lower, plan->trees[tree].base, &job->lowers[tree]) < 0 && !plan->is_direct)
            return fail_errno("cannot open %s", lower);
        if (!request->load && !request->to &&
            (plan->is_direct ? collect_direct(request, tree, job->changes)
                             : collect_overlay(request, job, tree)) < 0)
            return -1;
    }
    if (request->load)
        return request->load(request->run, job->set);
    if (request->from)
        start_from_snapshot(request, job->changes);
    return has_beside(request) ? collect_beside(request, job) : 0;
}

/*
 * Marks the changes to files whose secrets the box never had. An edit of such a file is shown even
 * if git ignores it. The detail "masked" lists the run's placeholders that lack the usual prefix.
 */
static void mark_masked_files(const struct plan *plan, struct changes *changes)
{
    STRV_FOREACH (path, &plan->kept_out)
        for (size_t tree = 0; tree < plan->tree_count; tree++) {
            const char *inside = path_within(path, plan->trees[tree].path);
            struct change *change = inside ? changes_find(changes, tree, inside) : NULL;

            if (!change)
                continue;
            change_set_detail(change, "masked", json_bytes_list(plan->placeholders.items));
            if (change->before.kind == KIND_FILE && change->after.kind == KIND_FILE &&
                change->ignored == strlen(change->path))
                change->ignored = 0;
        }
}

static bool holds_anything(const struct changes *changes)
{
    CHANGES_FOREACH (change, changes)
        if (!change_is_noop(change) || change_is_direct(changes, change))
            return true;
    return changes->unreadable;
}

/* Drops the no-ops that only start_from_snapshot added, and links the contents of all the rest. */
static int finish_from_snapshot(const struct capture_request *request, struct changeset *set)
{
    CHANGES_FOREACH (change, &set->changes) {
        if (change_is_noop(change) && !change_is_git_value(change) && !change->tracking &&
            !change->database && changes_find(request->from, change->tree, change->path))
            change->state = CHANGE_DROPPED;
        if (request->purpose == FOR_SYNC && !change_is_git_value(change))
            free(take(&change->sensitive));
        if (!change_is_pending(change) || change->left_out)
            continue;
        if ((node_has_content(&change->before) && !content_has(&set->content, &change->before)) ||
            (node_has_content(&change->after) && !content_has(&set->content, &change->after)))
            return fail_errno("cannot find the content of %s among the checkpoints", change->path);
        if (change->after.kind == KIND_LINK && !change->target)
            content_read(&set->content, &change->after, PATH_MAX, &change->target, NULL);
    }
    return 0;
}

/* Asking git takes a while, and at once all files cross unless a branch holds them back. */
static bool needs_ignore_rules(const struct capture_request *request, const struct changes *changes)
{
    CHANGES_FOREACH (change, changes)
        if (change_is_git_value(change) && !change_is_noop(change))
            return true;
    return request->purpose == FOR_REVIEW;
}

static int capture_confined(void *context)
{
    const struct capture_request *request = context;
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    json_auto_t *folders = json_object();
    struct capture job = {
        request->plan, &set,    &set.changes, {LOWER_CLOSED, LOWER_CLOSED, LOWER_CLOSED},
        request->load, folders, request};

    if (confine(request) < 0 ||
        changeset_make(request->run->fd, request->folder, request->run->id, &set) < 0)
        return -1;
    set.content.copies = request->is_derived;
    set.content.shared = request->shared;
    if (collect_trees(request, &job) < 0 ||
        (!request->is_derived &&
         (lineage_read(request->run, &set) < 0 || lineage_add_undone(&set, job.lowers[0]) < 0)))
        return -1;
    classify(&job);
    if (repositories_capture(&job) < 0 || databases_mark(&job) < 0 ||
        (request->from && finish_from_snapshot(request, &set) < 0))
        return -1;
    changeset_drop_content(&set, NULL, 0);
    changes_prune(&set.changes);
    if (!holds_anything(&set.changes) && !set.lineage)
        return 0;
    if (needs_ignore_rules(request, &set.changes))
        ignored_mark(&set.content, &set.changes);
    if (request->purpose != FOR_SYNC)
        mark_masked_files(request->plan, &set.changes);
    find_renames(&set.changes);
    return changeset_write(&set);
}

int capture(const struct capture_request *request)
{
    int wanted = may_have_changes(request);

    if (wanted <= 0)
        return wanted;

    AUTO_FD int folder = make_beneath(request->run->fd, request->folder, S_IRWXU);
    if (folder < 0)
        return fail_errno("cannot make room for the changes of run %s", request->run->id);
    git_search_path(request->run->workspace);
    return spawn_call(
        &(struct spawn){.function = capture_confined,
                        .context = (void *)request,
                        .fds = FDS(SPAWN_NULL, SPAWN_NULL, STDERR_FILENO),
                        .keep = FDS(request->run->fd, request->shared ? request->shared->fd : -1)});
}
