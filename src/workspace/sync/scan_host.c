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
#include "workspace/changeset/writers.h"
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
    json_t *
        expected; /* its keys are paths that were there before, and that the scan has not visited */
    /* For the folder at each depth: whether the index describes it, which a delta may have
     * replaced. */
    bool is_indexed[TREE_DEPTH_MAX + 1];
    json_t *in_delta; /* by path: whether that is a plain folder, through which the base shows */
    struct changes *fresh;
    struct scan_pass *pass;
    /* The next item of the side's last snapshot, and of the base, that the scan has yet to reach.
     */
    const struct change *next[2], *end[2];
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

/* Moves on to `path`, or to the end for NULL. Returns 1 if the index has that path. */
static int seek(struct host_scan *job, const char *path)
{
    struct index_reader *index = &job->index;
    int order = -1;

    for (size_t i = 0; i < COUNT(job->next); i++)
        for (; job->next[i] < job->end[i] && (!path || path_compare(job->next[i]->path, path) <= 0);
             job->next[i]++)
            if (!path || !text_is(job->next[i]->path, path))
                expect(job, job->next[i]->path);
    while (index_has_item(index) && (!path || (order = path_compare(index->path, path)) < 0)) {
        expect(job, index->path);
        if (index_next(index) < 0)
            return -1;
    }
    return order == 0;
}

/* Passes over all that lies beneath a folder. */
static int skip_folder(struct host_scan *job, const char *path)
{
    for (size_t i = 0; i < COUNT(job->next); i++)
        while (job->next[i] < job->end[i] && path_within(job->next[i]->path, path))
            job->next[i]++;
    while (index_has_item(&job->index) && path_within(job->index.path, path))
        if (index_next(&job->index) < 0)
            return -1;
    changes_add(&job->pass->skipped, job->tree, path);
    return WALK_SKIP;
}

static bool is_as_indexed(const struct index_item *item, const struct scan_entry *entry)
{
    struct signature now = signature_of(&entry->status);

    if (S_ISDIR(entry->status.st_mode))
        return item->signature.mode == now.mode && item->signature.inode == now.inode;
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
    if (fd >= 0 && !file_settle(fd, &status))
        item->signature = (struct signature){0};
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
    bool is_quiet = is_folder && !is_objects &&
                    watch_folder(&job->sides->host.watch, entry->absolute, entry->absolute) &&
                    job->pass->changed && !json_object_get(job->pass->changed, entry->absolute);

    if (!entry->depth)
        return 0;

    const json_t *in_delta = json_object_get(job->in_delta, entry->path);
    int is_listed = seek(job, entry->path);
    job->is_indexed[entry->depth] = job->is_indexed[entry->depth - 1] && !json_is_false(in_delta);
    json_object_del(job->expected, entry->path);
    if (is_listed < 0)
        return -1;

    bool is_unchanged = is_listed && job->is_indexed[entry->depth] && !in_delta &&
                        is_as_indexed(&job->index.item, entry);
    if ((!is_unchanged && visit_changed(job, entry) < 0) ||
        (is_listed && index_next(&job->index) < 0))
        return -1;
    return is_objects || is_quiet ? skip_folder(job, entry->path) : 0;
}

static bool is_skipped(const struct host_scan *job, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);

    return *parent &&
           (changes_find(&job->pass->skipped, job->tree, parent) || is_skipped(job, parent));
}

static int add_missing(struct host_scan *job)
{
    const char *path;
    json_t *unused;

    json_object_foreach (job->expected, path, unused) {
        if (is_beneath_objects(job, path) || is_skipped(job, path))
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
    for (size_t i = 0; i < COUNT(earlier); i++) {
        job->next[i] = job->end[i] = earlier[i]->items;
        CHANGES_FOREACH (item, earlier[i]) {
            job->next[i] += item->tree < job->tree;
            job->end[i] += item->tree <= job->tree;
        }
    }
    return 0;
}

/* A granted path is mounted over its place in the copy, and replacing that would detach the mount.
 */
static int scan_one_tree(struct scan_pass *pass, size_t tree, struct secret_scan *secret_scan,
                         struct scan_result *scanned)
{
    struct sides *sides = pass->sides;
    SCOPED(host_scan_close)
    struct host_scan job = {sides,
                            tree,
                            -1,
                            LOWER_CLOSED,
                            sides->history.content,
                            .expected = json_object(),
                            .in_delta = json_object(),
                            .fresh = &pass->fresh,
                            .pass = pass};
    json_auto_t *granted = json_object();
    struct scan_scope scope = {sides->plan.trees[tree].path, &sides->hide, granted,
                               .secret_scan = secret_scan, .lists_hidden = true};

    STRV_FOREACH (path, &sides->server->grants)
        json_object_set_new_nocheck(granted, path, json_true());
    if (fstat(sides->history.state->fd, &scope.state) < 0)
        return fail_errno("cannot look at %s", sides->history.state->path);
    if (open_tree_scan(&job) < 0 ||
        scan_tree(&scope, &(struct scan_visitor){visit, NULL, &job}, scanned) < 0 ||
        seek(&job, NULL) < 0)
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

/* Each new watch has noted a change in its folder. */
static json_t *list_new_watches(const struct folder_watch *watch)
{
    json_t *found = json_object(), *name;
    const char *key;

    json_object_foreach (json_object_size(watch->changed) ? watch->folders : NULL, key, name) {
        AUTO_FREE char *folder = json_to_bytes(name);

        if (json_object_get(watch->changed, folder))
            json_object_set(found, key, name);
    }
    return found;
}

static json_t *list_keys_as_bytes(json_t *object)
{
    json_t *keys = json_array(), *unused;
    const char *key;

    json_object_foreach (object, key, unused)
        json_array_append_new(keys, json_bytes(key));
    return keys;
}

/* The workspace store's lock keeps out an apply of another run, and guards the scan's cache. */
static int scan_with_secrets(struct scan_pass *pass)
{
    struct sides *sides = pass->sides;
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
        if (scan_one_tree(pass, tree, &secret_scan, &scanned) < 0)
            return -1;
    changes_sort(&pass->fresh);
    if (!pass->changed) /* it keeps only the files that this scan saw */
        clean_cache_save(&secret_scan.cache);
    if (extend_plan(sides, store.fd, &secret_scan, &scanned) < 0)
        return -1;

    AUTO_STRV struct strv hidden = {0};
    STRV_FOREACH (path, &sides->plan.kept_out)
        strv_add(&hidden, path);
    STRV_FOREACH (path, &scanned.masked)
        strv_add(&hidden, path);
    withhold_strays(sides, &hidden, &pass->fresh);
    return json_object_update_new(
        pass->report, json_pack("{so so sb sO}", "folders", list_new_watches(watch), "changed",
                                list_keys_as_bytes(watch->changed), "incomplete",
                                watch->is_incomplete, "withheld", sides->withheld));
}

int scan_host(struct sides *sides, enum scan_extent extent)
{
    struct folder_watch *watch = &sides->host.watch;
    AUTO_CHANGES struct changes updates = {0};
    AUTO_STRV struct strv changed = {0};
    json_auto_t *report = NULL;
    size_t guarded = sides->plan.guarded.count;

    if (scan_in_child(sides, &sides->host, extent, scan_with_secrets, &updates, &report) < 0)
        return -1;
    json_object_update(sides->withheld, json_object_get(report, "withheld"));
    json_object_update(watch->folders, json_object_get(report, "folders"));
    watch->is_incomplete = json_is_true(json_object_get(report, "incomplete"));
    json_to_strv(json_object_get(report, "changed"), &changed);
    STRV_FOREACH (folder, &changed)
        watch_note_change(watch, folder);
    plan_free(&sides->plan);
    if (plan_read(sides->history.run->fd, &sides->plan) < 0)
        return -1;
    /* A folder that has become sensitive may hold links that this scan did not see. */
    return extent == SCAN_CHANGED && sides->plan.guarded.count > guarded
               ? scan_host(sides, SCAN_WHOLE)
               : 0;
}
