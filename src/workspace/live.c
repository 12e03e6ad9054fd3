#include "workspace/live.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/collect.h"
#include "workspace/mirror/index.h"

enum { RACY_SIZE_MAX = 16 << 20 };

struct surveying {
    struct survey *survey;
    struct sha256_ctx digest;
    struct index_writer listing;
};

static void list_entry(struct index_writer *listing, const struct scan_entry *entry)
{
    struct index_item item = {signature_of(&entry->status), node_of(&entry->status)};
    struct node read;
    struct stat status;

    /* Its timestamps might not show the box's write, so its content has to. */
    if (item.node.kind == KIND_FILE && item.node.size <= RACY_SIZE_MAX &&
        signature_is_racy(&item.signature) &&
        node_read(entry->dir, entry->name, &read, &status) == 0) {
        item.node.hash = read.hash;
        item.is_racy = true;
    }
    index_add(listing, entry->path, item);
}

static int survey_entry(void *context, const struct scan_entry *entry)
{
    struct surveying *job = context;
    struct node node = node_of(&entry->status);
    char facts[48] = "";

    if (entry->depth == 0)
        return 0;
    if (entry->text)
        node.size = strlen(entry->text);
    if (node_has_content(&node)) {
        snprintf(facts, sizeof facts, "%ju@%ju", (uintmax_t)node.size,
                 (uintmax_t)signature_of(&entry->status).modified_ns);
        job->survey->files++;
        job->survey->bytes += node.size;
    }
    digest_add(&job->digest, entry->path, &node, facts);
    if (job->listing.file)
        list_entry(&job->listing, entry);
    return 0;
}

int live_survey(const struct scope *scope, int dir, const char *listing, struct survey *survey)
{
    struct surveying job = {survey};
    int result = listing ? index_create(dir, &job.listing) : 0;

    sha256_init(&job.digest);
    if (result == 0)
        result = scan(scope, &(struct visitor){survey_entry, NULL, &job}, survey);
    if (result == 0 && listing)
        result = index_commit(&job.listing, &(struct index_header){0}, dir, listing);
    index_writer_close(&job.listing);
    survey->hash = hash_finish(&job.digest);
    return result;
}

struct comparing {
    size_t tree;
    struct changes *changes;
    struct index_reader listing;
    uint64_t budget;
};

/* Notes all as deleted that is listed before `path`; or all that is left, if that is NULL. */
static int pass_deleted(struct comparing *job, const char *path)
{
    struct index_reader *listing = &job->listing;

    while (index_has_item(listing) && (!path || path_compare(listing->path, path) < 0)) {
        changes_add(job->changes, job->tree, listing->path)->before = listing->item.node;
        if (index_next(listing) < 0)
            return -1;
    }
    return 0;
}

static void compare_entry(struct comparing *job, const struct scan_entry *entry,
                          const struct index_item *old)
{
    struct signature now = signature_of(&entry->status), then = old->signature;
    struct node before = old->node, after = node_of(&entry->status), read;
    struct stat status;

    if (signature_equal(&now, &then) && !old->is_racy)
        return;
    if (hollow_bytes_fit(&entry->status, &job->budget) &&
        node_read(entry->dir, entry->name, &read, &status) == 0 && read.kind == after.kind)
        after = read;
    /* What chmod leaves. Anything else that moved the ctime may have been a disguised write. */
    if (!old->is_racy && now.mode != then.mode && now.inode == then.inode &&
        now.size == then.size && now.modified_ns == then.modified_ns)
        before.hash = after.hash;
    if (node_equal(&before, &after) && (after.kind == KIND_DIR || *after.hash.hex))
        return;

    struct change *change = changes_add(job->changes, job->tree, entry->path);
    change->before = before;
    change->after = after;
    change->target =
        after.kind == KIND_LINK ? read_link(entry->dir, entry->name) ?: xstrdup("") : NULL;
}

static int compare_visit(void *context, const struct scan_entry *entry)
{
    struct comparing *job = context;

    if (entry->depth == 0)
        return 0;
    if (pass_deleted(job, entry->path) < 0)
        return -1;

    bool is_listed = index_has_item(&job->listing) && text_is(job->listing.path, entry->path);
    compare_entry(job, entry, is_listed ? &job->listing.item : &(struct index_item){0});
    return is_listed ? index_next(&job->listing) : 0;
}

int live_compare(const struct scope *scope, int dir, const char *listing, size_t tree,
                 struct changes *changes)
{
    struct comparing job = {tree, changes, .budget = HOLLOW_BYTES_MAX};
    AUTO_SURVEY struct survey survey = {0};
    int result = index_open(dir, listing, &job.listing);

    /* A tree that is gone or shut must not keep its run from ever being finalized. */
    if (result == 0 && scan(scope, &(struct visitor){compare_visit, NULL, &job}, &survey) < 0)
        survey.unreadable++;
    else if (result == 0)
        result = pass_deleted(&job, NULL);
    changes->unreadable += survey.unreadable;
    index_reader_close(&job.listing);
    return result;
}

struct freezing {
    const struct plan *plan;
    size_t tree;
    struct strv *frozen;
    /* For the folder at each depth: how long the path of its innermost git folder is, or -1. */
    int git_length[TREE_DEPTH_MAX + 1];
};

static bool git_obeys(const struct freezing *job, const struct scan_entry *entry, size_t git_length)
{
    AUTO_FREE char *folder = xstrndup(entry->path, git_length);
    const char *inner = path_within(entry->path, folder);
    enum git_part part = git_part_of(inner, S_ISDIR(entry->status.st_mode));

    return git_reason(inner, S_ISDIR(entry->status.st_mode)) || S_ISLNK(entry->status.st_mode) ||
           ((part == GIT_HEAD || part == GIT_INDEX) &&
            plan_is_foreign(job->plan, job->tree, folder));
}

static int freeze_entry(void *context, const struct scan_entry *entry)
{
    struct freezing *job = context;
    mode_t mode = entry->status.st_mode;
    int git_length = entry->is_git_folder ? (int)strlen(entry->path)
                     : entry->depth       ? job->git_length[entry->depth - 1]
                                          : -1;

    job->git_length[entry->depth] = git_length;
    if (!plan_reason(job->plan, job->tree, entry->path, S_ISLNK(mode)) &&
        !(is_dot_git(entry->name) && !S_ISDIR(mode)) &&
        !(git_length >= 0 && git_obeys(job, entry, (size_t)git_length)))
        return 0;
    strv_add(job->frozen, entry->absolute);
    return WALK_SKIP;
}

int live_find_frozen(const struct scope *scope, const struct plan *plan, size_t tree,
                     struct strv *frozen)
{
    struct freezing job = {plan, tree, frozen};
    AUTO_SURVEY struct survey survey = {0};

    return scan(scope, &(struct visitor){freeze_entry, NULL, &job}, &survey);
}

static int enter_all(void *context __attribute__((unused)),
                     const struct scan_entry *entry __attribute__((unused)))
{
    return 0;
}

int live_screen(const struct scope *scope)
{
    AUTO_SURVEY struct survey survey = {0};
    struct stat status;

    if (lstat(scope->root, &status) < 0)
        return fail_errno("cannot look at %s", scope->root);
    if (!S_ISDIR(status.st_mode) || hide_matches(scope->hide, scope->root, true))
        return 0;
    return scan(scope, &(struct visitor){enter_all}, &survey);
}

static int enter_if_reached(void *hide, const struct scan_entry *entry)
{
    return S_ISDIR(entry->status.st_mode) && !hide_reaches(hide, entry->absolute) ? WALK_SKIP : 0;
}

int live_find_hidden(const struct scope *scope, struct strv *masked)
{
    AUTO_SURVEY struct survey survey = {0};
    struct stat status;

    if (!hide_reaches(scope->hide, scope->root))
        return 0;
    if (lstat(scope->root, &status) < 0)
        return fail_errno("cannot look at %s", scope->root);
    if (hide_matches(scope->hide, scope->root, S_ISDIR(status.st_mode))) {
        hide_note(scope->hide, scope->root, S_ISDIR(status.st_mode));
        strv_add(masked, scope->root);
    } else if (S_ISDIR(status.st_mode) &&
               scan(scope, &(struct visitor){enter_if_reached, NULL, scope->hide}, &survey) < 0)
        return fail_context("cannot search for the files to hide");
    STRV_FOREACH (path, &survey.masked)
        strv_add(masked, path);
    return 0;
}
