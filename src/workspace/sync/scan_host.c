/*
 * The user's folder is scanned as for the mirror, with the same hidden files and the same search
 * for secrets. A file that the mirror's index has as it is now needs no item. Git's objects are
 * passed over, since git reads those from the user's repository itself.
 *
 * A path counts as deleted only if it is really gone. If the scan passed over it for any reason, it
 * is left out, and the box keeps what it has there.
 */
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/collect.h"
#include "workspace/mirror/index.h"
#include "workspace/secrets/scan.h"
#include "workspace/store.h"
#include "workspace/sync/scan.h"
#include "workspace/sync/withhold.h"

enum { SECRETS_FILE_MAX = 64 << 20 };

/* One tree. */
struct host_scan {
    struct sides *sides;
    size_t tree;
    int root;
    struct lower lower;
    struct content content;
    struct index_reader index;
    json_t *expected; /* its keys are paths that some snapshot has, and the scan has yet to visit */
    /* For the folder at each depth: whether the index describes it, which a delta may have
     * replaced. */
    bool is_indexed[TREE_DEPTH_MAX + 1];
    json_t *in_delta; /* by path: whether that is a plain folder, through which the base shows */
    struct changes *fresh;
};

static void host_scan_close(struct host_scan *job)
{
    fd_close(&job->root);
    lower_close(&job->lower);
    index_reader_close(&job->index);
    json_decref(job->expected);
    json_decref(job->in_delta);
}

static bool is_beneath_objects(const struct host_scan *job, const char *path)
{
    for (const char *at = path; (at = strstr(at, "objects/")); at++) {
        AUTO_FREE char *head = xformat("%.*sHEAD", (int)(at - path), path);

        if ((at == path || at[-1] == '/') && faccessat(job->root, head, F_OK, 0) == 0)
            return true;
    }
    return false;
}

static void expect(struct host_scan *job, const char *path)
{
    json_object_set_new_nocheck(job->expected, path, json_true());
}

static int list_delta(void *context, const struct walk_entry *entry)
{
    struct host_scan *job = context;
    AUTO_FD int folder = S_ISDIR(entry->status.st_mode) ? open_folder(entry->dir, entry->name) : -1;

    if (!entry->depth)
        return 0;
    if (is_beneath_objects(job, entry->path))
        return WALK_SKIP;
    expect(job, entry->path);
    json_object_set_new_nocheck(job->in_delta, entry->path,
                                json_boolean(folder >= 0 && !is_marked_opaque(folder)));
    return 0;
}

/* Moves the index on to `path`, or to its end for NULL. Returns 1 if it has that path. */
static int seek_index(struct host_scan *job, const char *path)
{
    struct index_reader *index = &job->index;
    int order = -1;

    while (index_has_item(index) && (!path || (order = path_compare(index->path, path)) < 0)) {
        expect(job, index->path);
        if (index_next(index) < 0)
            return -1;
    }
    return order == 0;
}

static bool is_as_indexed(const struct index_item *item, const struct scan_entry *entry)
{
    struct signature now = signature_of(&entry->status);

    if (S_ISDIR(entry->status.st_mode))
        return item->signature.mode == now.mode;
    return !item->is_racy && signature_equal(&item->signature, &now);
}

/* Adds an item that is as the mirror has it. NULL on failure. */
static struct change *add_item(struct host_scan *job, const char *path)
{
    const struct change *known = changes_find(&job->sides->host.snapshot, job->tree, path);

    if (!known)
        return collect_unchanged(job->tree, job->lower, path, &job->content, job->fresh) < 0
                   ? NULL
                   : changes_end(job->fresh) - 1;

    struct change *item = changes_add(job->fresh, job->tree, path);
    item->before = item->after = known->before;
    return item;
}

/* What the box itself wrote is no secret from it, whatever that looks like. */
static bool came_from_box(const struct sides *sides, size_t tree, const char *path, int root)
{
    const struct change *agreed =
        changes_find(&sides->history.now.of[SNAPSHOT_HOST_BASE], tree, path);
    AUTO_FD int dir = agreed ? open_parent(root, path) : -1;
    struct node node;
    struct stat status;

    return dir >= 0 && node_read(dir, path_name(path), &node, &status) == 0 &&
           text_is(node.hash.hex, agreed->after.hash.hex);
}

static int read_entry(struct host_scan *job, const struct scan_entry *entry, struct change *item)
{
    struct stat status = entry->status;
    struct node *node = &item->after;

    *node = node_of(&status);
    item->time_ns = node_has_content(node) ? file_time_of(&status) : 0;
    item->signature = signature_to_remember(&status);
    if (node->kind == KIND_DIR)
        return 0;
    if (node->kind == KIND_LINK)
        return (item->target = read_link(entry->dir, entry->name))
                   ? content_keep_bytes(&job->content, item->target, strlen(item->target), node)
                   : -1;
    if (entry->text && !came_from_box(job->sides, job->tree, entry->path, job->root))
        return content_keep_bytes(&job->content, entry->text, strlen(entry->text), node);

    /* The copy must be of the very file that was searched for secrets. */
    struct signature searched = signature_of(&entry->status), copied;
    AUTO_FD int fd = open_regular(entry->dir, entry->name, &status);
    if (fd < 0 || !content_has_room(&job->content, node->size) || content_copy(fd, -1, node) < 0 ||
        content_keep_file(&job->content, entry->dir, entry->name, fd, node) < 0 ||
        fstat(fd, &status) < 0)
        return -1;
    copied = signature_of(&status);
    return signature_equal(&searched, &copied) ? 0 : -1;
}

static int visit_changed(struct host_scan *job, const struct scan_entry *entry)
{
    const struct change *known = changes_find(&job->sides->host.snapshot, job->tree, entry->path);
    struct signature signature = signature_of(&entry->status);

    if (known && !known->left_out && !entry->text &&
        signature_equal(&signature, &known->signature)) {
        snapshot_add(job->fresh, known);
        return 0;
    }

    struct change *item = add_item(job, entry->path);
    if (!item)
        return -1;
    if (read_entry(job, entry, item) < 0)
        withhold(item);
    return 0;
}

static int visit(void *context, const struct scan_entry *entry)
{
    struct host_scan *job = context;
    bool is_folder = S_ISDIR(entry->status.st_mode);
    bool is_objects = is_folder && entry->is_in_git_folder && text_is(entry->name, "objects");

    if (is_folder && !is_objects)
        watch_folder(&job->sides->host.watch, entry->absolute);
    if (!entry->depth)
        return 0;

    const json_t *in_delta = json_object_get(job->in_delta, entry->path);
    int is_listed = seek_index(job, entry->path);
    job->is_indexed[entry->depth] = job->is_indexed[entry->depth - 1] && !json_is_false(in_delta);
    json_object_del(job->expected, entry->path);
    if (is_listed < 0)
        return -1;

    bool is_unchanged = is_listed && job->is_indexed[entry->depth] && !in_delta &&
                        is_as_indexed(&job->index.item, entry);
    if ((!is_unchanged && visit_changed(job, entry) < 0) ||
        (is_listed && index_next(&job->index) < 0))
        return -1;
    while (is_objects && index_has_item(&job->index) && path_within(job->index.path, entry->path))
        if (index_next(&job->index) < 0)
            return -1;
    return is_objects ? WALK_SKIP : 0;
}

static int add_missing(struct host_scan *job)
{
    const char *path;
    json_t *unused;

    json_object_foreach (job->expected, path, unused) {
        if (is_beneath_objects(job, path))
            continue;

        AUTO_FD int fd = open_beneath(job->root, path, O_PATH | O_NOFOLLOW, 0);
        bool is_gone = fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP);
        struct change *item = add_item(job, path);
        if (!item)
            return -1;
        item->signature = (struct signature){0};
        if (is_gone)
            item->after = (struct node){0};
        else
            withhold(item);
    }
    return 0;
}

static int open_tree_scan(struct host_scan *job)
{
    const struct sides *sides = job->sides;
    const char *top = sides->plan.trees[job->tree].lower, *base = sides->plan.trees[job->tree].base;
    AUTO_FREE char *mirror = path_parent(base ?: top);
    AUTO_FD int folder = open_folder(-1, mirror);
    const struct changes *earlier[] = {&sides->host.snapshot,
                                       &sides->history.now.of[SNAPSHOT_HOST_BASE]};

    job->content.copies = job->content.is_running = true;
    if ((job->root = open_folder(-1, sides->plan.trees[job->tree].path)) < 0)
        return fail_errno("cannot open %s", sides->plan.trees[job->tree].path);
    if (lower_open(top, base, &job->lower) < 0)
        return fail_errno("cannot open %s", top);
    /* A delta that needs no base has no index either. */
    job->is_indexed[0] = index_open(folder, "index", &job->index) == 0;
    if (base || !job->is_indexed[0])
        walk_at(&(struct walk){list_delta, job, TREE_DEPTH_MAX + 1}, job->lower.top, ".", "");
    for (size_t i = 0; i < COUNT(earlier); i++)
        CHANGES_FOREACH (item, earlier[i])
            if (item->tree == job->tree)
                expect(job, item->path);
    return 0;
}

/* A granted path is mounted over its place in the copy, and replacing that would detach the mount.
 */
static int scan_one_tree(struct sides *sides, size_t tree, struct secret_scan *secret_scan,
                         struct scan_result *scanned, struct changes *fresh)
{
    SCOPED(host_scan_close)
    struct host_scan job = {sides,
                            tree,
                            -1,
                            LOWER_CLOSED,
                            sides->history.content,
                            .expected = json_object(),
                            .in_delta = json_object(),
                            .fresh = fresh};
    json_auto_t *granted = json_object();
    struct scan_scope scope = {sides->plan.trees[tree].path, &sides->hide, granted,
                               .secret_scan = secret_scan, .lists_hidden = true};

    STRV_FOREACH (path, &sides->server->grants)
        json_object_set_new_nocheck(granted, path, json_true());
    if (fstat(sides->history.state->fd, &scope.state) < 0)
        return fail_errno("cannot look at %s", sides->history.state->path);
    if (open_tree_scan(&job) < 0 ||
        scan_tree(&scope, &(struct scan_visitor){visit, NULL, &job}, scanned) < 0 ||
        seek_index(&job, NULL) < 0)
        return -1;
    return add_missing(&job);
}

/* `words` has the name, the value and the placeholder of each in turn. */
static struct known_secrets list_secrets(const struct strv *words)
{
    struct known_secrets secrets = {xalloc(words->count / 3 * sizeof *secrets.items)};

    for (size_t i = 0; i + 2 < words->count; i += 3)
        secrets.items[secrets.count++] =
            (struct known_secret){words->items[i], words->items[i + 1],
                                  *words->items[i + 2] ? words->items[i + 2] : NULL};
    return secrets;
}

static void add_kept_out(struct sides *sides, const struct secret_scan *secret_scan)
{
    AUTO_STRV struct strv found = {0};
    const char *with_value;
    json_t *unused;

    secret_scan_list(secret_scan, &found);
    json_object_foreach (secret_scan->files_with_values, with_value, unused)
        strv_add(&found, with_value);
    for (size_t tree = 0; tree < sides->plan.tree_count; tree++) {
        AUTO_FD int root = found.count ? open_folder(-1, sides->plan.trees[tree].path) : -1;

        STRV_FOREACH (path, &found) {
            const char *inside = path_within(path, sides->plan.trees[tree].path);

            if (inside && !came_from_box(sides, tree, inside, root))
                strv_add_once(&sides->plan.kept_out, path);
        }
    }
}

static int extend_plan(struct sides *sides, int store, const struct secret_scan *secret_scan,
                       const struct scan_result *scanned)
{
    struct plan *plan = &sides->plan;
    size_t known = plan->kept_out.count + plan->guarded.count;
    SCOPED(git_settings_free) struct git_settings settings = {0};
    AUTO_STRV struct strv git_folders = {0};

    if (plan->own_git) {
        strv_add(&git_folders, plan->trees[1].path);
        strv_take(&git_folders, path_join(plan->trees[1].path, plan->own_git));
    }
    add_kept_out(sides, secret_scan);
    git_read_settings(plan->trees[0].path, &git_folders, store, &settings);
    plan_guard_git(plan, &settings);
    plan_guard_links(plan, &scanned->links);
    return plan->kept_out.count + plan->guarded.count == known
               ? 0
               : plan_write(sides->history.run->fd, plan);
}

/* The workspace store's lock keeps out an apply of another run, and guards the scan's cache. */
static int scan_with_secrets(struct sides *sides, struct changes *fresh, json_t *report)
{
    const struct run *run = sides->history.run;
    AUTO_FREE char *dir = state_workspace_dir(run->workspace);
    AUTO_WORKSPACE_STORE struct workspace_store store = WORKSPACE_STORE_CLOSED;
    SCOPED(secret_scan_close) struct secret_scan secret_scan = {0};
    AUTO_SCAN_RESULT struct scan_result scanned = {0};
    AUTO_STRV struct strv words = {0};
    struct folder_watch *watch = &sides->host.watch;

    if (lseek(sides->server->secrets, 0, SEEK_SET) < 0 ||
        strings_read(sides->server->secrets, SECRETS_FILE_MAX, (char[1]){0}, 0, &words) < 0)
        return fail_errno("cannot read which secrets to keep out");

    struct known_secrets secrets = list_secrets(&words);
    AUTO_FREE void *listed = secrets.items;
    struct workspace_request request = {
        .run = run, .policy = sides->server->policy, .secrets = &secrets};
    if (workspace_store_lock(sides->history.state, dir, &store) < 0 ||
        secret_scan_open(&secret_scan, &request, store.fd) < 0)
        return -1;
    secret_scan.kept_out = &sides->plan.kept_out;
    for (size_t tree = 0; tree < sides->plan.tree_count; tree++)
        if (scan_one_tree(sides, tree, &secret_scan, &scanned, fresh) < 0)
            return -1;
    changes_sort(fresh);
    clean_cache_save(&secret_scan.cache);
    if (extend_plan(sides, store.fd, &secret_scan, &scanned) < 0)
        return -1;
    STRV_FOREACH (path, &sides->plan.kept_out)
        strv_add(&scanned.masked, path);
    if (withhold_strays(sides, &scanned.masked, fresh))
        watch_note_event(watch);
    return json_object_update_new(report,
                                  json_pack("{si sb sb sO}", "highest", watch->highest,
                                            "incomplete", watch->is_incomplete, "again",
                                            watch->first_ns != 0, "withheld", sides->withheld));
}

int scan_host(struct sides *sides)
{
    struct folder_watch *watch = &sides->host.watch;
    AUTO_CHANGES struct changes updates = {0};
    json_auto_t *report = NULL;

    if (scan_in_child(sides, &sides->host, scan_with_secrets, &updates, &report) < 0)
        return -1;
    snapshot_update(&sides->host.snapshot, &updates);
    json_object_update(sides->withheld, json_object_get(report, "withheld"));
    watch->highest = (int)json_integer_value(json_object_get(report, "highest"));
    watch->is_incomplete = json_is_true(json_object_get(report, "incomplete"));
    if (json_is_true(json_object_get(report, "again")))
        watch_note_event(watch);
    plan_free(&sides->plan);
    return plan_read(sides->history.run->fd, &sides->plan);
}
