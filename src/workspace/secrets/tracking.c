#include "workspace/secrets/tracking.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/collect.h"
#include "workspace/changeset/repository.h"
#include "workspace/git/listing.h"
#include "workspace/git/refs.h"

struct marking {
    struct capture *capture;
    const struct member *member;
    struct checkout checkout;
    json_t *commit[SIDES]; /* listings of HEAD */
    bool is_shown;         /* the new commits lead from the old HEAD to the new */
};

enum blob_match tracking_match(const char *entry, const struct node *node, int fd)
{
    unsigned mode =
        node->kind == KIND_LINK ? S_IFLNK : S_IFREG | (node->mode & S_IXUSR ? 0755 : 0644);

    if (!entry || entry_is_submodule(entry))
        return node_has_content(node) ? BLOB_DIFFERS : BLOB_SAME;
    if (!node_has_content(node) || entry_is_unmerged(entry) || entry_mode(entry) != mode || fd < 0)
        return BLOB_DIFFERS;
    return git_blob_match(entry_id(entry).hex, fd, node->size, node->hash.hex);
}

static enum blob_match match(const struct marking *job, const char *entry, const struct node *node)
{
    AUTO_FD int fd =
        node_has_content(node) ? content_open_file(&job->capture->set->content, node) : -1;

    return tracking_match(entry, node, fd);
}

static struct change *change_at(const struct marking *job, const char *path)
{
    AUTO_FREE char *whole = job->checkout.work ? path_join(job->checkout.work, path) : NULL;
    struct change *change =
        whole ? changes_find(job->capture->changes, job->checkout.work_tree, whole) : NULL;

    return change && change->git == GIT_NONE && !change->left_out ? change : NULL;
}

/* The user may undo on the host what the box only committed, so those files are kept too. */
static int add_unchanged(const struct marking *job, const struct strv *paths)
{
    struct capture *capture = job->capture;
    size_t tree = job->checkout.work_tree;
    AUTO_CHANGES struct changes added = {0};

    STRV_FOREACH (path, paths) {
        AUTO_FREE char *whole = path_join(job->checkout.work, path);

        if (!changes_find(capture->changes, tree, whole) &&
            !entry_is_submodule(listing_entry(job->member->index[AFTER], path)) &&
            collect_unchanged(tree, capture->lowers[tree], whole, &capture->set->content, &added) <
                0)
            return -1;
    }
    CHANGES_FOREACH (change, &added)
        classify_file(capture, change);
    changes_join(capture->changes, &added);
    return 0;
}

/* In a new worktree, the detail "blob" is what an edited file is shown against. */
static void mark_committed(const struct marking *job, const char *path, struct change *change)
{
    const char *entry = listing_entry(job->commit[AFTER], path);
    enum blob_match now = match(job, entry, &change->after);
    bool is_checked_out = change_is_in_new_worktree(job->capture->changes, change);

    if (now == BLOB_DIFFERS) {
        change->tracking = TRACKING_EDITED;
        if (is_checked_out && entry && !entry_is_submodule(entry))
            change_set_detail(change, "blob", json_string(entry));
        return;
    }
    change->tracking =
        job->is_shown && now == BLOB_SAME && !change->sensitive &&
                !(change->after.mode & S_IWOTH) &&
                match(job, listing_entry(job->commit[BEFORE], path), &change->before) == BLOB_SAME
            ? TRACKING_SHOWN
            : TRACKING_COMMITTED;
    if (is_checked_out)
        free(take(&change->sensitive));
}

/* The blobs of an entry that the reader has seen neither in a commit nor in the file. */
static json_t *list_unseen(const struct marking *job, const char *path, const char *entry)
{
    const struct change *file = change_at(job, path);
    AUTO_STRV struct strv blobs = {0}, seen = {0};
    json_t *unseen = json_array();

    entry_blobs(entry, &blobs);
    for (int side = BEFORE; side < SIDES; side++)
        entry_blobs(listing_entry(job->commit[side], path), &seen);
    if (file && !change_is_void(file) && match(job, entry, &file->after) != BLOB_DIFFERS)
        return unseen;
    STRV_FOREACH (blob, &blobs)
        if (!strv_has(&seen, blob))
            json_array_append_new(unseen, json_string(blob));
    return unseen;
}

/* NULL if the entry only followed HEAD. */
static const char *name_staging(const struct marking *job, const char *path)
{
    const char *entry = listing_entry(job->member->index[AFTER], path);
    const char *committed = listing_entry(job->commit[AFTER], path);

    if (entry_is_unmerged(entry))
        return "unmerged";
    if (!entry_same(entry, committed))
        return !entry ? "deleted" : !committed ? "added" : "modified";
    if (entry && strchr(entry, 'S'))
        return "skipped";
    return entry_same(committed, listing_entry(job->commit[BEFORE], path)) ? "unstaged" : NULL;
}

/* The index's detail "staged" has a row for each: [HOW, PATH, ENTRY IN HEAD, UNSEEN BLOBS]. */
static void describe_staged(const struct marking *job, const struct strv *paths,
                            struct change *index)
{
    json_t *rows = json_array();

    STRV_FOREACH (path, paths) {
        const char *entry = listing_entry(job->member->index[AFTER], path);
        const char *how = name_staging(job, path);
        AUTO_FREE char *whole = path_join(job->checkout.work ?: "", path);

        if (!how)
            continue;
        json_array_append_new(rows, json_pack("[soso]", how, json_bytes(path),
                                              listing_entry(job->commit[AFTER], path) ?: "",
                                              list_unseen(job, path, entry)));
        if (!index->sensitive && plan_reason_to_track(job->capture->plan, job->checkout.work_tree,
                                                      whole, entry_mode(entry) == S_IFLNK))
            index->sensitive = xformat("it stages %s", path);
    }
    change_set_detail(index, "staged", rows);
}

/* Their folders are only as sensitive as the files in them. */
static void clear_checked_out_folders(const struct marking *job)
{
    const struct changes *changes = job->capture->changes;

    CHANGES_FOREACH (change, changes)
        if (change->checkout == job->member->number && change->after.kind == KIND_DIR &&
            change_is_in_new_worktree(changes, change))
            free(take(&change->sensitive));
}

static int mark_files(const struct marking *job, const struct strv *staged)
{
    AUTO_STRV struct strv committed = {0};

    listing_compare(job->commit[BEFORE], job->commit[AFTER], &committed);
    if (!job->capture->is_migration &&
        (add_unchanged(job, staged) < 0 || add_unchanged(job, &committed) < 0))
        return -1;
    STRV_FOREACH (path, staged)
        if (change_at(job, path))
            change_at(job, path)->tracking = TRACKING_STAGED;
    STRV_FOREACH (path, &committed)
        if (change_at(job, path))
            mark_committed(job, path, change_at(job, path));
    clear_checked_out_folders(job);
    return 0;
}

static bool leads_back(const json_t *first_parents, const char *commit, const char *start)
{
    while (commit && json_object_get(first_parents, commit))
        commit = json_word(first_parents, commit);
    return git_same(commit, start ?: "");
}

int tracking_mark(struct repository *repository, const struct member *member)
{
    const char *start = member_head(repository, member, BEFORE);
    const char *end = member_head(repository, member, AFTER);
    json_auto_t *before = NULL, *after = NULL;
    AUTO_STRV struct strv staged = {0};

    listing_compare(member->index[BEFORE], member->index[AFTER], &staged);
    if (!staged.count && git_same(start, end))
        return 0;
    if (listing_of_commit(&repository->store.git, start, &before) < 0 ||
        listing_of_commit(&repository->store.git, end, &after) < 0)
        return -1;

    struct marking job = {repository->capture,
                          member,
                          *changes_checkout(repository->capture->changes, member->number),
                          {before, after},
                          leads_back(repository->first_parents, end, start)};
    AUTO_FREE char *index = path_join(job.checkout.folder, "index");
    if (job.checkout.work && mark_files(&job, &staged) < 0)
        return -1;
    describe_staged(&job, &staged, changes_find(&repository->values, job.checkout.tree, index));
    return 0;
}
