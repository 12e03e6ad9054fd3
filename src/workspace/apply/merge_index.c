/* Merging what two indexes, or two commits, hold: path by path, as the files are merged. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "workspace/apply/merge.h"
#include "workspace/git/listing.h"
#include "workspace/git/refs.h"

static bool is_plain_file(const char *entry)
{
    return S_ISREG(entry_mode(entry)) && !entry_is_unmerged(entry);
}

int merge_keep_blob(const struct content *content, const struct git *store, const char *entry,
                    struct node *node)
{
    AUTO_FREE char *bytes = NULL;
    size_t length;

    *node = (struct node){KIND_FILE};
    if (git_blob_read(store, entry_id(entry).hex, CONTENT_SHOWN_MAX, &bytes, &length) < 0)
        return errno == EFBIG ? TEXT_BINARY : -1;
    if (content_keep_bytes(content, bytes, length, node) < 0)
        return fail_errno("cannot write in %s", content->path);
    return 0;
}

/* `entries` are the base, the user's and the box's. Leaves *merged NULL if they conflict. */
static int merge_entry(const struct content *content, const struct git *store,
                       const char *const entries[3], char **merged)
{
    struct node nodes[3], result = {KIND_FILE};
    AUTO_FREE char *id = NULL;
    int text = TEXT_CLEAN;

    for (size_t i = 0; i < COUNT(nodes) && text == TEXT_CLEAN; i++)
        text = is_plain_file(entries[i]) ? merge_keep_blob(content, store, entries[i], &nodes[i])
                                         : TEXT_BINARY;
    if (text == TEXT_CLEAN)
        text = merge_text(content, &nodes[0], &nodes[1], &nodes[2], &result);
    if (text != TEXT_CLEAN)
        return text < 0 ? -1 : 0;

    AUTO_FD int fd = content_open_file(content, &result);
    if (git_blob_write(store, fd, &id) < 0)
        return -1;
    *merged =
        xformat("%06o %s 0",
                entry_mode(entries[entry_mode(entries[0]) == entry_mode(entries[2]) ? 1 : 2]), id);
    return 0;
}

/* git would make room for such a path by dropping the other. */
static const char *find_clash(json_t *listing)
{
    const char *path;
    json_t *entry;

    json_object_foreach (listing, path, entry)
        for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
            const char *above =
                json_string_value(json_object_getn(listing, path, (size_t)(slash - path)));

            if (above && !entry_is_unmerged(above) && !entry_is_unmerged(json_string_value(entry)))
                return path;
        }
    return NULL;
}

static int conflict_at(const char *path)
{
    (void)fail("both changed %s", path);
    return 1;
}

/* As git leaves a conflict, with a stage for each side. NULL if one of them is such an entry. */
static char *as_unmerged(const char *const entries[3])
{
    AUTO_STRV struct strv stages = {0};

    for (int i = 0; i < 3; i++) {
        if (entry_is_unmerged(entries[i]))
            return NULL;
        if (entries[i])
            strv_take(&stages, xformat("%06o %s %d", entry_mode(entries[i]),
                                       entry_id(entries[i]).hex, i + 1));
    }
    return strv_join(&stages, ",");
}

int merge_listings(const struct merge *merge, const struct git *store, json_t *base, json_t *yours,
                   json_t *boxs, struct merge_options options)
{
    AUTO_STRV struct strv paths = {0};

    listing_compare(base, boxs, &paths);
    STRV_FOREACH (path, &paths) {
        const char *const entries[] = {listing_entry(base, path), listing_entry(yours, path),
                                       listing_entry(boxs, path)};
        bool is_clear = entry_same(entries[1], entries[0]) || entry_same(entries[1], entries[2]);
        AUTO_FREE char *merged = NULL;

        if (!is_clear && entry_same(entries[0], entries[2]))
            continue;
        if (!is_clear && !options.force &&
            merge_entry(&merge->set->content, store, entries, &merged) < 0)
            return -1;
        if (!is_clear && !merged && !options.force &&
            !(options.keeps_both && (merged = as_unmerged(entries))))
            return conflict_at(path);
        listing_set(yours, path, merged ?: entries[2]);
    }
    return find_clash(yours) ? conflict_at(find_clash(yours)) : 0;
}

/* Listings of the commits that the user's HEAD has now and is to have, and of the box's last. */
struct commits {
    json_t *yours, *result, *boxs;
};

static void commits_free(struct commits *commits)
{
    json_decref(commits->yours);
    json_decref(commits->result);
    json_decref(commits->boxs);
}

static int read_commits(const struct position *position, const char *new_commit,
                        struct commits *commits)
{
    const struct git *store = &position->store.git;

    if (listing_of_commit(store, git_ref(position->refs, GIT_HEAD_ID), &commits->yours) < 0 ||
        listing_of_commit(store, position->commit[1], &commits->boxs) < 0)
        return -1;
    if (!git_same(new_commit, position->commit[1]))
        return listing_of_commit(store, new_commit, &commits->result);
    commits->result = json_incref(commits->boxs);
    return 0;
}

/*
 * Where neither side has anything staged, the index must end as HEAD does, however each got there.
 * Otherwise the user's next commit would take back someone's work.
 */
static void follow_head(const struct position *position, const struct commits *commits,
                        json_t *base, json_t *boxs)
{
    AUTO_STRV struct strv paths = {0};

    listing_compare(base, boxs, &paths);
    listing_compare(commits->yours, commits->result, &paths);
    STRV_FOREACH (path, &paths) {
        const char *yours = listing_entry(position->index, path);
        const char *theirs = listing_entry(position->boxs, path);
        const char *result = listing_entry(commits->result, path);

        if (entry_same(yours, listing_entry(commits->yours, path)) &&
            entry_same(theirs, listing_entry(commits->boxs, path))) {
            listing_set(base, path, yours);
            listing_set(boxs, path, entry_same(theirs, result) ? theirs : result);
        }
    }
}

int merge_index(const struct merge *merge, const struct change *change, const char *new_commit)
{
    const struct content *content = &merge->set->content;
    struct position *position = position_of(merge, change->checkout);
    struct merge_outcome *outcome = outcome_of(merge, change);
    SCOPED(commits_free) struct commits commits = {0};
    json_auto_t *before = NULL;

    if (content_listing(content, &change->before, &before) < 0 ||
        content_listing(content, &change->after, &position->boxs) < 0 ||
        read_commits(position, new_commit, &commits) < 0)
        return -1;

    json_auto_t *base = json_copy(position->has_arrived ? commits.boxs : before);
    json_auto_t *boxs = json_copy(position->boxs), *merged = json_copy(position->index);
    follow_head(position, &commits, base, boxs);

    int result = merge_listings(merge, &position->store.git, base, merged, boxs, merge->options);
    if (result > 0)
        merge_conflict(merge, change, "you and the box %s in the index", error_text());
    if (result != 0)
        return result < 0 ? -1 : 0;
    position->merged = json_incref(merged);
    if (json_equal(merged, position->index)) {
        outcome->verdict = VERDICT_NEEDLESS;
        return 0;
    }
    if (content_keep_listing(content, position->index, &outcome->seen) < 0)
        return -1;
    return content_keep_listing(content, merged, &outcome->result);
}
