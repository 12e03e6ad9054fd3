/* Deciding what a box is shown of the workspace, and making that ready. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/apply/transaction.h"
#include "workspace/direct.h"
#include "workspace/git/alternates.h"
#include "workspace/git/gitlink.h"
#include "workspace/git/program.h"
#include "workspace/git/settings.h"
#include "workspace/git/tracked.h"
#include "workspace/home.h"
#include "workspace/mirror/copy.h"
#include "workspace/plan.h"
#include "workspace/secrets/scan.h"
#include "workspace/seed.h"

enum { RULES_MAX = 1 << 20 };

struct preparation {
    const struct workspace_request *request;
    enum inputs mode;
    struct workspace *workspace;
    struct workspace_store store;
    struct hide hide;
    struct secret_scan secret_scan;
    struct plan plan;
    struct stat state;
    struct scan_result scanned[WORKSPACE_TREES_MAX];
};

static void preparation_free(struct preparation *job)
{
    workspace_free(&job->workspace);
    workspace_store_close(&job->store);
    hide_free(&job->hide);
    secret_scan_close(&job->secret_scan);
    plan_free(&job->plan);
    for (size_t i = 0; i < WORKSPACE_TREES_MAX; i++)
        scan_result_free(&job->scanned[i]);
}

static struct scan_scope scope_of(struct preparation *job, const char *root)
{
    return (struct scan_scope){root, &job->hide, .state = job->state, .lists_hidden = true};
}

static void add_tree(struct preparation *job, const char *path)
{
    job->workspace->trees[job->workspace->tree_count++].path = xstrdup(path);
    job->plan.trees[job->plan.tree_count++].path = xstrdup(path);
}

static void add_rules(struct preparation *job, const char *path, char **rules)
{
    AUTO_FREE char *real = path && access(path, F_OK) == 0 ? realpath(path, NULL) : NULL;
    AUTO_FREE char *text = NULL;
    AUTO_FD int root = real ? open_folder(-1, "/") : -1;

    if (real && hide_matches(&job->hide, real, false))
        hide_record_match(&job->hide, real, false);
    else if (real && read_regular(root, real + 1, RULES_MAX, &text) == 0) {
        AUTO_FREE char *earlier = *rules;

        *rules = earlier ? xformat("%s\n%s", earlier, text) : take(&text);
    }
}

static void read_git_settings(struct preparation *job, const struct strv *git_folders)
{
    struct workspace_git *git = &job->workspace->git;
    const struct git_settings *settings = &git->settings;

    git_read_settings(job->request->run->workspace, git_folders, job->store.fd, &git->settings);
    add_rules(job, settings->ignores, &git->ignores);
    add_rules(job, settings->system_attributes, &git->attributes);
    add_rules(job, settings->attributes, &git->attributes);
    plan_guard_git(&job->plan, settings);
}

static void find_trees(struct preparation *job)
{
    const char *path = job->request->run->workspace;
    AUTO_STRV struct strv git_folders = {0};
    AUTO_FREE char *dot_git = path_join(path, ".git");
    char *own, *common;
    struct stat status;

    git_search_path(path);
    add_tree(job, path);
    /* A user who hides a `.git` file also means to hide the git folder that it points to. */
    if (!hide_matches(&job->hide, dot_git, true) &&
        gitlink_follow(path, job->store.fd, &own, &common)) {
        add_tree(job, common);
        job->plan.own_git = xstrdup(path_within(own, common));
        strv_take(&git_folders, common);
        strv_take(&git_folders, own);
        job->workspace->git.folder = xstrdup(common);
    } else if (lstat(dot_git, &status) == 0 && S_ISDIR(status.st_mode))
        job->workspace->git.folder = take(&dot_git);
    if (job->workspace->git.folder)
        alternates_prepare(job->request, &job->store, &job->hide, job->workspace);
    read_git_settings(job, &git_folders);
    STRV_FOREACH (file, &job->request->policy->files)
        plan_guard(&job->plan, file, "motte policy");
}

/* A granted folder is mounted over its place in the copy, so its content is not copied. */
static int take_mirror(struct preparation *job, size_t number, struct scan_result *scanned)
{
    struct workspace_tree *tree = &job->workspace->trees[number];
    struct scan_scope scope = {tree->path, &job->hide, .empty_folders = job->request->grants,
                               .state = job->state, .secret_scan = &job->secret_scan};

    if (workspace_store_take_mirror(&job->store, job->request, number, &scope, scanned, tree) < 0)
        return -1;
    tree->withholds = scanned->hidden || secret_scan_count(&job->secret_scan);
    job->plan.trees[number].lower = xstrdup(tree->lower);
    job->plan.trees[number].base = tree->base ? xstrdup(tree->base) : NULL;
    return 0;
}

static int make_layer(const struct workspace_request *request, const char *name, mode_t mode,
                      char **path)
{
    int dir = request->run->fd;

    *path = xformat("%s/runs/%s/%s", request->state->path, request->run->id, name);
    if (mkdirat(dir, name, S_IRWXU) < 0 || fchmodat(dir, name, mode, 0) < 0 ||
        (request->uid != geteuid() && fchownat(dir, name, request->uid, request->gid, 0) < 0))
        return fail_errno("cannot make %s", *path);
    return 0;
}

static int prepare_copy(struct preparation *job, size_t number)
{
    struct workspace_tree *tree = &job->workspace->trees[number];
    struct stat top;

    if (take_mirror(job, number, &job->scanned[number]) < 0)
        return -1;
    if (stat(tree->path, &top) < 0)
        return fail_errno("cannot look at %s", tree->path);
    /* The top of an overlay has the mode of its upper folder. */
    if (make_layer(job->request, tree_file_name("upper", number).text,
                   (top.st_mode & ACCESSPERMS) | S_IRUSR | S_IXUSR, &tree->upper) < 0)
        return -1;
    if (job->plan.is_real_copy)
        return chown(tree->upper, geteuid(), getegid()) < 0
                   ? fail_errno("cannot make %s", tree->upper)
                   : copy_tree(tree->lower, tree->upper);
    return make_layer(job->request, tree_file_name("work", number).text, S_IRWXU, &tree->work);
}

static int prepare_in_place(struct preparation *job, size_t number)
{
    struct scan_scope scope = scope_of(job, job->workspace->trees[number].path);
    struct tree_file_name listing = tree_file_name("listing", number);
    struct scan_result *scanned = &job->scanned[number];
    AUTO_SCAN_RESULT struct scan_result copied = {0};

    size_t kept_out = secret_scan_count(&job->secret_scan);

    scope.secret_scan = &job->secret_scan;
    if (direct_scan(&scope, job->request->run->fd, job->plan.is_direct ? listing.text : NULL,
                    scanned) < 0)
        return -1;
    if (job->plan.is_direct)
        return scanned->hidden ? hide_refuse_direct(scanned->masked.items[0]) : 0;
    /* In a copy, not even the names of hidden files show. */
    return scanned->hidden || secret_scan_count(&job->secret_scan) > kept_out
               ? take_mirror(job, number, &copied)
               : 0;
}

/* So that a sync keeps them out even if the user renames them. */
static void remember_withheld(struct plan *plan, const struct strv *paths)
{
    STRV_FOREACH (path, paths) {
        char *identity = file_identity(path, &(int64_t){0});

        if (identity)
            strv_take(&plan->withheld, identity);
    }
}

static int write_plan(struct preparation *job)
{
    AUTO_STRV struct strv links = {0};

    for (size_t i = 0; i < job->plan.tree_count; i++)
        STRV_FOREACH (link, &job->scanned[i].links)
            strv_add(&links, link);
    plan_guard_links(&job->plan, &links);
    for (size_t i = 0; i < job->plan.tree_count; i++)
        remember_withheld(&job->plan, &job->scanned[i].masked);
    remember_withheld(&job->plan, &job->plan.kept_out);
    if (plan_write(job->request->run->fd, &job->plan) < 0)
        return -1;
    if (job->plan.is_real_copy)
        plan_touch(job->request->run->fd);
    return 0;
}

static void describe_inputs(const struct preparation *job)
{
    struct scan_result all = {job->scanned[0].hash};
    json_t *inputs = job->workspace->inputs;

    for (size_t i = 0; i < job->plan.tree_count; i++) {
        all.files += job->scanned[i].files;
        all.bytes += job->scanned[i].bytes;
        all.hidden += job->scanned[i].hidden;
        all.unreadable += job->scanned[i].unreadable;
    }
    if (job->plan.tree_count > 1) {
        AUTO_FREE char *both = xformat("%s %s", all.hash.hex, job->scanned[1].hash.hex);

        all.hash = hash_bytes(both, strlen(both));
    }
    json_object_update_new(inputs,
                           json_pack("{ss ss sI sI sI ss*}", "hash", all.hash.hex, "basis",
                                     inputs_is_copy(job->mode) ? "content" : "stat", "files",
                                     (json_int_t)all.files, "bytes", (json_int_t)all.bytes,
                                     "hidden", (json_int_t)all.hidden, "from",
                                     job->request->from ? job->request->from->id : NULL));
    if (secret_scan_count(&job->secret_scan))
        json_object_set_new(inputs, "kept_out",
                            json_integer((json_int_t)secret_scan_count(&job->secret_scan)));
    if (all.unreadable && inputs_is_copy(job->mode))
        say("the box's copy lacks %ju path%s that could not be read", (uintmax_t)all.unreadable,
            plural(all.unreadable));
}

static void warn_of_tracked(const struct preparation *job)
{
    const struct plan *plan = &job->plan;
    AUTO_FREE char *git_folder = plan->own_git ? path_join(plan->trees[1].path, plan->own_git)
                                               : path_join(plan->trees[0].path, ".git");

    tracked_warn(&job->hide, plan->trees[0].path, git_folder);
}

static bool is_in_tree(const struct preparation *job, const char *path)
{
    for (size_t i = 0; i < job->plan.tree_count; i++)
        if (path_within(path, job->plan.trees[i].path))
            return true;
    return false;
}

/* Adds the grants that are mounted over a tree, and to `writable` those among them to write. */
static void list_inner_grants(const struct preparation *job, struct strv *inner,
                              struct strv *writable)
{
    STRV_FOREACH (grant, job->request->grants)
        if (is_in_tree(job, grant))
            strv_add(inner, grant);
    STRV_FOREACH (grant, inner->count ? &job->request->policy->write : inner) {
        AUTO_FREE char *real = realpath(grant, NULL);

        if (real && strv_has(inner, real))
            strv_add(writable, real);
    }
}

/*
 * Otherwise `git add -A` would commit the file's placeholders, and later boxes would get it
 * unmasked as a tracked file.
 */
static void ignore_in_box(struct workspace_git *git, const char *path)
{
    AUTO_FREE char *parent = path_parent(path), *top = git_top(parent), *earlier = git->ignores;
    AUTO_FREE char *pattern = glob_escape(path_within(path, top ?: parent));

    git->ignores = xformat("%s\n/%s\n", earlier ?: "", strchr(pattern, '\n') ? ".git" : pattern);
}

/* Only a copy can hold placeholders. A read-only grant hides a file with secrets instead. */
static int keep_secrets_out(struct preparation *job)
{
    AUTO_STRV struct strv inner = {0}, writable = {0}, found = {0}, exposed = {0};

    list_inner_grants(job, &inner, &writable);
    STRV_FOREACH (grant, &inner)
        strv_add(&job->workspace->grants, grant);
    STRV_FOREACH (grant, &inner)
        if (inputs_is_copy(job->mode) &&
            direct_scan_for_secrets(&(struct scan_scope){grant, &job->hide, .state = job->state,
                                                         .secret_scan = &job->secret_scan}) < 0)
            return -1;
    secret_scan_list(&job->secret_scan, &found);
    STRV_FOREACH (path, &found) {
        strv_add(&job->plan.kept_out, path);
        ignore_in_box(&job->workspace->git, path);
        if (job->plan.is_direct || path_within_any(path, &writable))
            strv_add(&exposed, path);
        else if (path_within_any(path, &inner)) {
            secret_scan_omit(&job->secret_scan, path);
            strv_add(&job->workspace->masked, path);
        }
    }
    FOREACH (each, job->request->secrets)
        if (each->placeholder && !text_after(each->placeholder, PLACEHOLDER_PREFIX))
            strv_add(&job->plan.placeholders, each->placeholder);

    AUTO_FREE char *names = name_some_paths(&exposed, job->request->run->workspace);
    if (exposed.count)
        return fail(
            "the secrets in %s cannot be hidden from a box that writes that folder "
            "directly; %s, or let the box see the file with --show PATTERN",
            names, job->plan.is_direct ? "use --inputs live or copy_in" : "drop the `write` grant");
    return 0;
}

static int prepare_trees(struct preparation *job)
{
    const struct workspace_request *request = job->request;

    if (path_within(request->run->workspace, request->state->path))
        return fail("the workspace is inside motte's state folder, which no box may see");
    job->plan.is_direct = job->mode == INPUTS_DIRECT;
    job->plan.is_live = job->mode == INPUTS_LIVE;
    job->plan.is_real_copy = !request->has_mounts;
    if (secret_scan_open(&job->secret_scan, request, job->store.fd) < 0)
        return -1;
    find_trees(job);
    for (size_t i = 0; i < job->plan.tree_count; i++)
        if (hide_check_direct(request->policy, request->run->workspace, job->plan.trees[i].path) <
            0)
            return -1;
    for (size_t i = 0; i < job->plan.tree_count; i++)
        if ((inputs_is_copy(job->mode) ? prepare_copy : prepare_in_place)(job, i) < 0)
            return -1;
    if (keep_secrets_out(job) < 0)
        return -1;
    describe_inputs(job);
    warn_of_tracked(job);
    return job->mode == INPUTS_READ_ONLY ? 0 : write_plan(job);
}

/* Whether the scan of a direct tree, or the search of another grant, takes this grant in. */
static bool is_searched_already(const struct preparation *job, const char *grant)
{
    bool is_inner = is_in_tree(job, grant);

    if (is_inner && job->plan.is_direct)
        return true;
    STRV_FOREACH (other, job->request->grants) {
        const char *rest = path_within(grant, other);

        if (!is_inner && rest && *rest)
            return true;
    }
    return false;
}

/* A tree beneath a grant is mounted over it, and has had its own search. */
static int mask_grants(struct preparation *job)
{
    json_auto_t *trees = json_object();

    for (size_t i = 0; i < job->plan.tree_count; i++)
        json_object_set_new_nocheck(trees, job->plan.trees[i].path, json_true());
    STRV_FOREACH (grant, job->request->grants) {
        struct scan_scope scope = scope_of(job, grant);

        scope.skipped = trees;
        if (!is_searched_already(job, grant) &&
            direct_find_hidden(&scope, &job->workspace->masked) < 0)
            return -1;
    }
    return 0;
}

static int prepare(struct preparation *job)
{
    const struct workspace_request *request = job->request;
    const struct policy *policy = request->policy;

    if (fstat(request->state->fd, &job->state) < 0)
        return fail_errno("cannot look at %s", request->state->path);
    STRV_FOREACH (pattern, &policy->hide)
        if (hide_add(&job->hide, pattern, request->run->workspace) < 0)
            return -1;
    if ((job->mode != INPUTS_NONE || policy->home) &&
        (transaction_lock(request->state, request->run->workspace, &job->store) < 0 ||
         workspace_store_mark_open(&job->store, request->run) < 0))
        return -1;
    if (policy->home && home_take(&job->store, request, &job->workspace->home) < 0)
        return -1;
    if ((job->mode != INPUTS_NONE && prepare_trees(job) < 0) || mask_grants(job) < 0)
        return -1;
    STRV_FOREACH (path, request->also_hidden)
        hide_record_match(&job->hide, path, true);
    if (!request->is_tools)
        hide_warn_of_unmatched(&job->hide);
    if (request->from && seed_prepare(request, job->store.fd, job->workspace) < 0)
        return -1;
    if (request->from)
        seed_scan_for_secrets(job->workspace->seed, &job->secret_scan);
    return secret_scan_finish(&job->secret_scan, request->run->workspace);
}

int workspace_prepare(const struct workspace_request *request, struct workspace **workspace)
{
    SCOPED(preparation_free)
    struct preparation job = {request, request->is_tools ? INPUTS_NONE : request->policy->inputs,
                              xalloc(sizeof **workspace), WORKSPACE_STORE_CLOSED};

    job.workspace->inputs = json_pack("{ss}", "mode", inputs_name(job.mode));
    if (prepare(&job) < 0)
        return -1;
    *workspace = take(&job.workspace);
    return 0;
}

int workspace_find_hidden(const struct policy *policy, const char *workspace, const char *path,
                          int root, struct strv *masked)
{
    AUTO_HIDE struct hide hide = {0};

    STRV_FOREACH (pattern, &policy->hide)
        if (hide_add(&hide, pattern, workspace) < 0)
            return -1;
    return direct_find_hidden(
        &(struct scan_scope){path, &hide, .opened = &root, .lists_hidden = true}, masked);
}

static void free_git(struct workspace_git *git)
{
    git_settings_free(&git->settings);
    free(git->ignores);
    free(git->attributes);
    free(git->folder);
    strv_free(&git->alternates);
    free(git->borrowed);
}

void workspace_free(struct workspace **pointer)
{
    AUTO_FREE struct workspace *workspace = take(pointer);

    if (!workspace)
        return;
    for (size_t i = 0; i < workspace->tree_count; i++) {
        free(workspace->trees[i].path);
        free(workspace->trees[i].lower);
        free(workspace->trees[i].base);
        free(workspace->trees[i].upper);
        free(workspace->trees[i].work);
    }
    strv_free(&workspace->masked);
    strv_free(&workspace->grants);
    free(workspace->home);
    free_git(&workspace->git);
    json_decref(workspace->inputs);
    seed_free(workspace->seed);
}
