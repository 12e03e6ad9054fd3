/*
 * A file that holds just what its index does follows the index. Its own history is a poor guide
 * then: the box may have stashed an edit that the user has since committed, or both may have pulled
 * the same commits. A merge of the files alone would take back someone's commit.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"
#include "workspace/git/listing.h"
#include "workspace/secrets/tracking.h"

static bool writes_files(const struct merge *merge, size_t number)
{
    CHANGES_FOREACH (change, merge->changes)
        if (change->checkout == number && change->git == GIT_NONE &&
            verdict_of(merge, change) == VERDICT_WRITE)
            return true;
    return false;
}

static int read_indexes(const struct merge *merge, size_t number)
{
    const struct checkout *checkout = changes_checkout(merge->changes, number);
    const struct change *index = changes_find_git(merge->changes, number, "index");
    struct position *position = position_of(merge, number);
    AUTO_FREE char *folder = path_join(merge->root_paths.items[checkout->tree], checkout->folder);

    /* Files can be applied where git is missing, or cannot read the repository. */
    if (!position->index && listing_of_index(&(struct git){folder, folder}, &position->index) < 0)
        return 0;
    if (position->boxs || !index || index->git != GIT_INDEX)
        return 0;
    return content_listing(&merge->set->content, &index->after, &position->boxs);
}

int merge_read_indexes(const struct merge *merge)
{
    for (size_t number = 1; number <= merge->changes->checkout_count; number++) {
        const struct checkout *checkout = changes_checkout(merge->changes, number);

        if (checkout->work && !checkout->is_new && writes_files(merge, number) &&
            read_indexes(merge, number) < 0)
            return -1;
    }
    return 0;
}

/* NULL unless that checkout's index was read, and the box had a file: a hidden one stays. */
static const struct position *position_of_file(const struct merge *merge,
                                               const struct change *change)
{
    const struct position *position =
        change->checkout && change->git == GIT_NONE ? position_of(merge, change->checkout) : NULL;

    return position && position->index && !change_is_folder(change) ? position : NULL;
}

static const char *path_in_index(const struct merge *merge, const struct change *change)
{
    const char *work = changes_checkout(merge->changes, change->checkout)->work;

    return change->path + (work && *work ? strlen(work) + 1 : 0);
}

static enum blob_match match_boxs(const struct merge *merge, const struct change *change,
                                  const char *entry)
{
    AUTO_FD int fd = node_has_content(&change->after)
                         ? content_open_file(&merge->set->content, &change->after)
                         : -1;

    return tracking_match(entry, &change->after, fd);
}

static int take_entry(const struct merge *merge, const struct change *change, const char *entry)
{
    struct merge_outcome *outcome = outcome_of(merge, change);
    struct node blob;
    int kept = merge_keep_blob(&merge->set->content,
                               &position_of(merge, change->checkout)->store.git, entry, &blob);

    if (kept != TEXT_CLEAN)
        return kept < 0 ? -1 : 0;
    blob.mode = entry_mode(entry) & S_IXUSR ? outcome->seen.mode | (outcome->seen.mode & 0444) >> 2
                                            : outcome->seen.mode & ~0111U;
    outcome->result = blob;
    outcome->is_merged = true;
    return 1;
}

int merge_by_index(const struct merge *merge, const struct change *change, int fd)
{
    const struct position *position = position_of_file(merge, change);
    struct merge_outcome *outcome = outcome_of(merge, change);

    if (!position || !position->boxs || (change->tracking && !position->merged) ||
        merge->options.is_undo || change->database || outcome->seen.kind == KIND_DIR)
        return 0;

    const char *path = path_in_index(merge, change);
    const char *yours = listing_entry(position->index, path);
    const char *boxs = listing_entry(position->boxs, path);
    const char *merged = change->tracking ? listing_entry(position->merged, path) : yours;
    bool stays = entry_same(merged, yours);

    if (entry_same(merged, boxs))
        return (!stays || (change->tracking >= TRACKING_EDITED && !change_is_void(change))) &&
               tracking_match(yours, &outcome->seen, fd) != BLOB_DIFFERS;
    if (merge->options.force)
        return 0;
    if (stays && match_boxs(merge, change, boxs) != BLOB_DIFFERS) {
        outcome->verdict = VERDICT_NEEDLESS;
        outcome->is_overruled = !change_is_void(change);
        return 1;
    }
    if (!stays && outcome->seen.kind == KIND_FILE && S_ISREG(entry_mode(merged)) &&
        !entry_is_unmerged(merged) && match_boxs(merge, change, boxs) == BLOB_SAME &&
        tracking_match(yours, &outcome->seen, fd) == BLOB_SAME)
        return take_entry(merge, change, merged);
    return 0;
}

const char *merge_entry_kept(const struct merge *merge, const struct change *change)
{
    const struct position *position = position_of_file(merge, change);

    if (!position)
        return NULL;

    const char *path = path_in_index(merge, change), *entry = listing_entry(position->index, path);
    return !position->merged || entry_same(entry, listing_entry(position->merged, path))
               ? entry ?: ""
               : NULL;
}

/* To undo the file alone would leave the change in the index, or stand as a commit's revert. */
void merge_guard_undo(const struct merge *merge, const struct change *change)
{
    const struct position *position = position_of_file(merge, change);
    const char *left = json_string_value(json_object_get(change->details, "entry"));

    if (!position || !left || verdict_of(merge, change) != VERDICT_WRITE)
        return;

    const char *now = listing_entry(position->index, path_in_index(merge, change));
    if (!entry_same(left, now ?: "") && match_boxs(merge, change, now) == BLOB_DIFFERS)
        merge_conflict(merge, change, "you have staged or committed it since");
}
