#include "workspace/direct.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/collect.h"
#include "workspace/mirror/index.h"

enum { RACY_SIZE_MAX = 16 << 20 };

struct direct_scan_job {
    struct scan_result *scanned;
    struct sha256_ctx digest;
    struct index_writer listing;
};

static void list_entry(struct index_writer *listing, const struct scan_entry *entry)
{
    struct index_item item = {signature_of(&entry->status), node_of(&entry->status)};
    struct node read;
    struct stat status;

    /* The file is so new that its times might not show the box's write, so it is hashed. */
    if (item.node.kind == KIND_FILE && item.node.size <= RACY_SIZE_MAX &&
        signature_is_racy(&item.signature) &&
        node_read(entry->dir, entry->name, &read, &status) == 0) {
        item.node.hash = read.hash;
        item.is_racy = true;
    }
    index_add(listing, entry->path, item);
}

static int scan_one(void *context, const struct scan_entry *entry)
{
    struct direct_scan_job *job = context;
    struct node node = node_of(&entry->status);
    char size_and_time[48] = "";

    if (entry->depth == 0)
        return 0;
    if (entry->text)
        node.size = strlen(entry->text);
    if (node_has_content(&node)) {
        snprintf(size_and_time, sizeof size_and_time, "%ju@%ju", (uintmax_t)node.size,
                 (uintmax_t)signature_of(&entry->status).modified_ns);
        job->scanned->files++;
        job->scanned->bytes += node.size;
    }
    index_digest_add(&job->digest, entry->path, &node, size_and_time);
    if (job->listing.file)
        list_entry(&job->listing, entry);
    return 0;
}

int direct_scan(const struct scan_scope *scope, int dir, const char *listing,
                struct scan_result *scanned)
{
    struct direct_scan_job job = {scanned};
    int result = listing ? index_create(dir, &job.listing) : 0;

    sha256_init(&job.digest);
    if (result == 0)
        result = scan_tree(scope, &(struct scan_visitor){scan_one, NULL, &job}, scanned);
    if (result == 0 && listing)
        result = index_commit(&job.listing, &(struct index_header){0}, dir, listing);
    index_writer_close(&job.listing);
    scanned->hash = hash_finish(&job.digest);
    return result;
}

struct direct_comparison {
    size_t tree;
    struct changes *changes;
    struct index_reader listing;
    uint64_t budget;
};

/* Adds a deletion for each listed path before `path`, or for all that remain if it is NULL. */
static int add_deleted(struct direct_comparison *job, const char *path)
{
    struct index_reader *listing = &job->listing;

    while (index_has_item(listing) && (!path || path_compare(listing->path, path) < 0)) {
        changes_add(job->changes, job->tree, listing->path)->before = listing->item.node;
        if (index_next(listing) < 0)
            return -1;
    }
    return 0;
}

static void compare_entry(struct direct_comparison *job, const struct scan_entry *entry,
                          const struct index_item *old)
{
    struct signature now = signature_of(&entry->status), then = old->signature;
    struct node before = old->node, after = node_of(&entry->status), read;
    struct stat status;

    if (signature_equal(&now, &then) && !old->is_racy)
        return;
    if (sparse_bytes_fit(&entry->status, &job->budget) &&
        node_read(entry->dir, entry->name, &read, &status) == 0 && read.kind == after.kind)
        after = read;
    /* This is all that chmod changes. Any other change of the ctime may be a disguised write. */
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

static int compare_next(void *context, const struct scan_entry *entry)
{
    struct direct_comparison *job = context;

    if (entry->depth == 0)
        return 0;
    if (add_deleted(job, entry->path) < 0)
        return -1;

    bool is_listed = index_has_item(&job->listing) && text_is(job->listing.path, entry->path);
    compare_entry(job, entry, is_listed ? &job->listing.item : &(struct index_item){0});
    return is_listed ? index_next(&job->listing) : 0;
}

int direct_compare(const struct scan_scope *scope, int dir, const char *listing, size_t tree,
                   struct changes *changes)
{
    struct direct_comparison job = {tree, changes, .budget = SPARSE_BYTES_MAX};
    AUTO_SCAN_RESULT struct scan_result scanned = {0};
    int result = index_open(dir, listing, &job.listing);

    /* A tree that is gone or unreadable must not keep its run from ever being finalized. */
    if (result == 0 &&
        scan_tree(scope, &(struct scan_visitor){compare_next, NULL, &job}, &scanned) < 0)
        scanned.unreadable++;
    else if (result == 0)
        result = add_deleted(&job, NULL);
    changes->unreadable += scanned.unreadable;
    index_reader_close(&job.listing);
    return result;
}

static int enter_all(void *context __attribute__((unused)),
                     const struct scan_entry *entry __attribute__((unused)))
{
    return 0;
}

int direct_scan_for_secrets(const struct scan_scope *scope)
{
    AUTO_SCAN_RESULT struct scan_result scanned = {0};
    struct stat status;

    if (lstat(scope->root, &status) < 0)
        return fail_errno("cannot look at %s", scope->root);
    if (!S_ISDIR(status.st_mode) || hide_matches(scope->hide, scope->root, true))
        return 0;
    return scan_tree(scope, &(struct scan_visitor){enter_all}, &scanned);
}

static int enter_if_may_match(void *hide, const struct scan_entry *entry)
{
    return S_ISDIR(entry->status.st_mode) && !hide_may_match_beneath(hide, entry->absolute)
               ? WALK_SKIP
               : 0;
}

int direct_find_hidden(const struct scan_scope *scope, struct strv *masked)
{
    AUTO_SCAN_RESULT struct scan_result scanned = {0};
    struct stat status;

    if (!hide_may_match_beneath(scope->hide, scope->root))
        return 0;
    if (lstat(scope->root, &status) < 0)
        return fail_errno("cannot look at %s", scope->root);
    if (hide_matches(scope->hide, scope->root, S_ISDIR(status.st_mode))) {
        hide_record_match(scope->hide, scope->root, S_ISDIR(status.st_mode));
        strv_add(masked, scope->root);
    } else if (S_ISDIR(status.st_mode) &&
               scan_tree(scope, &(struct scan_visitor){enter_if_may_match, NULL, scope->hide},
                         &scanned) < 0)
        return fail_context("cannot search for the files to hide");
    STRV_FOREACH (path, &scanned.masked)
        strv_add(masked, path);
    return 0;
}
