#include "workspace/git/listing.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "workspace/git/refs.h"

#include <sys/stat.h>

enum { SUBMODULE_MODE = 0160000 };

/*
 * A commit makes motte read a dozen listings of the whole repository, and change a few paths. So a
 * listing is a sorted array that points into the text that it was read from.
 */
struct git_listing {
    struct listing_item {
        const char *path, *entry; /* the entry is NULL once the path is removed */
    } * items;
    size_t count;
    json_t *added;              /* the paths that `items` lacks as yet */
    struct strv texts;          /* what the items point into, */
    struct git_listing *source; /* or that of which this is a copy */
    size_t users;
};

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct listing_item *)left)->path,
                  ((const struct listing_item *)right)->path);
}

static struct listing_item *find_item(const struct git_listing *listing, const char *path)
{
    /* While a listing is being read, each path is past its end. */
    if (!listing->count || strcmp(listing->items[listing->count - 1].path, path) < 0)
        return NULL;
    return bsearch(&(struct listing_item){path}, listing->items, listing->count,
                   sizeof *listing->items, by_path);
}

static const char *keep_text(struct git_listing *listing, char *text)
{
    strv_take(&listing->texts, text);
    return text;
}

static void append_item(struct git_listing *listing, const char *path, const char *entry)
{
    listing->items = xgrow(listing->items, listing->count, sizeof *listing->items);
    listing->items[listing->count++] = (struct listing_item){path, entry};
}

/* Sets a path in a listing that is being read. Git's output is in order, unless a box forged it. */
static void read_item(struct git_listing *listing, const char *path, const char *entry)
{
    if (!json_object_size(listing->added) &&
        (!listing->count || strcmp(listing->items[listing->count - 1].path, path) < 0))
        append_item(listing, path, entry);
    else
        listing_set(listing, path, entry);
}

/* Puts all paths among the items, and returns the listing; for NULL, an empty one. */
static const struct git_listing *in_order(struct git_listing *listing)
{
    static const struct git_listing empty;
    const char *path;
    json_t *entry;

    if (!listing || !json_object_size(listing->added))
        return listing ?: &empty;
    json_object_foreach (listing->added, path, entry)
        append_item(listing, keep_text(listing, xstrdup(path)),
                    keep_text(listing, xstrdup(json_string_value(entry))));
    json_object_clear(listing->added);
    qsort(listing->items, listing->count, sizeof *listing->items, by_path);
    return listing;
}

struct git_listing *listing_copy(struct git_listing *source)
{
    struct git_listing *copy = xalloc(sizeof *copy);
    const struct git_listing *all = in_order(source);

    *copy = (struct git_listing){.added = allocated(json_object()), .source = source, .users = 1};
    if (source)
        source->users++;
    FOREACH (item, all)
        append_item(copy, item->path, item->entry);
    return copy;
}

void listing_free(struct git_listing **pointer)
{
    struct git_listing *listing = take(pointer);

    if (!listing || --listing->users)
        return;
    listing_free(&listing->source);
    strv_free(&listing->texts);
    json_decref(listing->added);
    free(listing->items);
    free(listing);
}

const char *listing_entry(const struct git_listing *listing, const char *path)
{
    const struct listing_item *item = listing ? find_item(listing, path) : NULL;

    if (item || !listing)
        return item ? item->entry : NULL;
    return json_string_value(json_object_get(listing->added, path));
}

void listing_set(struct git_listing *listing, const char *path, const char *entry)
{
    struct listing_item *item = find_item(listing, path);

    if (item)
        item->entry = entry ? keep_text(listing, xstrdup(entry)) : NULL;
    else
        git_ref_set(listing->added, path, entry);
}

bool listing_is_empty(struct git_listing *listing)
{
    const struct git_listing *all = in_order(listing);

    FOREACH (item, all)
        if (item->entry)
            return false;
    return true;
}

void listing_compare(struct git_listing *left, struct git_listing *right, struct strv *paths)
{
    const struct git_listing *one = in_order(left), *other = in_order(right);

    for (size_t i = 0, k = 0; i < one->count || k < other->count;) {
        int order = i == one->count     ? 1
                    : k == other->count ? -1
                                        : by_path(&one->items[i], &other->items[k]);
        struct listing_item first = order <= 0 ? one->items[i++] : (struct listing_item){0};
        struct listing_item second = order >= 0 ? other->items[k++] : (struct listing_item){0};

        if (!git_same(first.entry, second.entry))
            strv_add(paths, first.path ?: second.path);
    }
    strv_sort(paths);
}

static bool is_merged(const struct listing_item *item)
{
    return item->entry && !entry_is_unmerged(item->entry);
}

/* All the paths that start with a path's bytes follow it directly. */
const char *listing_find_clash(struct git_listing *listing)
{
    const struct git_listing *all = in_order(listing);
    const char *rest;

    FOREACH (item, all)
        for (const struct listing_item *later = item + 1;
             later < all->items + all->count && (rest = text_after(later->path, item->path));
             later++)
            if (*rest == '/' && is_merged(item) && is_merged(later))
                return later->path;
    return NULL;
}

bool entry_same(const char *left, const char *right)
{
    size_t length = left ? strcspn(left, "S") : 0;

    if (!left || !right)
        return left == right;
    return length == strcspn(right, "S") && strncmp(left, right, length) == 0;
}

unsigned entry_mode(const char *entry)
{
    return entry ? (unsigned)strtoul(entry, NULL, 8) : 0;
}

struct git_id entry_id(const char *entry)
{
    struct git_id id = {0};

    if (entry && sscanf(entry, "%*s %64[0-9a-f]", id.hex) != 1)
        *id.hex = '\0';
    return id;
}

bool entry_is_unmerged(const char *entry)
{
    const char *stage = entry ? strrchr(entry, ' ') : NULL;

    return stage && stage[1] != '0';
}

bool entry_is_submodule(const char *entry)
{
    return entry_mode(entry) == SUBMODULE_MODE;
}

void entry_blobs(const char *entry, struct strv *ids)
{
    AUTO_STRV struct strv stages = {0};

    strv_split(&stages, entry ?: "", ",");
    STRV_FOREACH (stage, &stages)
        if (!entry_is_submodule(stage))
            strv_add(ids, entry_id(stage).hex);
}

enum blob_match entry_match_file(const char *entry, const struct node *node, int fd)
{
    unsigned mode =
        node->kind == KIND_LINK ? S_IFLNK : S_IFREG | (node->mode & S_IXUSR ? 0755 : 0644);

    if (!entry || entry_is_submodule(entry))
        return node_has_content(node) ? BLOB_DIFFERS : BLOB_SAME;
    if (!node_has_content(node) || entry_is_unmerged(entry) || entry_mode(entry) != mode || fd < 0)
        return BLOB_DIFFERS;
    return git_blob_match(entry_id(entry).hex, fd, node->size, node->hash.hex);
}

/* Cuts "FACTS\tPATH" in two, and returns the path; NULL if it has none. */
static char *cut_path(char *record)
{
    strsep(&record, "\t");
    return record;
}

static int list(const struct git *git, const char *const words[], struct strv *records)
{
    return git_run(git, &(struct git_call){words, .output = records, .ends_in_nul = true});
}

/* An intent-to-add entry looks like a staged empty file. Only diff-index tells them apart. */
static int drop_intents(const struct git *git, struct git_listing **listing)
{
    AUTO_LISTING struct git_listing *kept = listing_copy(NULL);
    AUTO_FREE char *empty = NULL;

    if (git_line(git, WORDS("hash-object", "-t", "tree", "--stdin"), &empty) < 0 ||
        list(
            git,
            WORDS("diff-index", "--cached", "--ita-invisible-in-index", "--name-only", "-z", empty),
            &kept->texts) < 0)
        return -1;
    for (size_t i = 0, count = kept->texts.count; i < count; i++)
        read_item(kept, kept->texts.items[i], listing_entry(*listing, kept->texts.items[i]));
    kept->source = *listing;
    *listing = take(&kept);
    return 0;
}

int listing_of_index(const struct git *git, struct git_listing **listing)
{
    AUTO_LISTING struct git_listing *found = listing_copy(NULL);
    bool has_empty = false;

    if (list(git, WORDS("ls-files", "--stage", "-t", "-z"), &found->texts) < 0)
        return -1;
    for (size_t i = 0, count = found->texts.count; i < count; i++) {
        char *record = found->texts.items[i];
        const char *path = cut_path(record), *facts = strchr(record, ' ');

        if (!path || !facts)
            continue;

        const char *stages = listing_entry(found, path), *entry = facts + 1;
        if (stages || *record == 'S')
            entry = keep_text(found, xformat("%s%s%s%s", stages ?: "", stages ? "," : "", entry,
                                             *record == 'S' ? "S" : ""));
        read_item(found, path, entry);
        has_empty |= strstr(facts, " e69de29bb2d1") || strstr(facts, " 473a0f4c3be8");
    }
    if (has_empty && drop_intents(git, &found) < 0)
        return -1;
    *listing = take(&found);
    return 0;
}

int listing_of_commit(const struct git *git, const char *commit, struct git_listing **listing)
{
    AUTO_LISTING struct git_listing *found = listing_copy(NULL);

    if (commit && list(git, WORDS("ls-tree", "-r", "-z", "--full-tree", commit), &found->texts) < 0)
        return -1;
    for (size_t i = 0, count = found->texts.count; i < count; i++) {
        char *record = found->texts.items[i], *path = cut_path(record);
        char *type = strchr(record, ' '), *id = strrchr(record, ' ');

        if (!path || !type || id - type < (ptrdiff_t)strlen(" 0"))
            continue;

        size_t length = strlen(id); /* "MODE TYPE ID" becomes "MODE ID 0" */
        memmove(type, id, length + 1);
        memcpy(type + length, " 0", sizeof " 0");
        read_item(found, path, record);
    }
    *listing = take(&found);
    return 0;
}

char *listing_format(struct git_listing *listing, size_t *length)
{
    const struct git_listing *all = in_order(listing);

    *length = 0;
    FOREACH (item, all)
        *length += item->entry ? strlen(item->entry) + strlen(item->path) + sizeof "\t" : 0;

    char *bytes = xalloc(*length + 1), *end = bytes;
    FOREACH (item, all)
        if (item->entry)
            end = stpcpy(stpcpy(stpcpy(end, item->entry), "\t"), item->path) + 1;
    return bytes;
}

struct git_listing *listing_parse(const char *bytes, size_t length)
{
    struct git_listing *listing = listing_copy(NULL);
    char *text = xalloc(length + 1);

    strv_take(&listing->texts, memcpy(text, bytes, length));
    for (char *record = text, *next; record < text + length; record = next) {
        next = strchr(record, '\0') + 1;

        const char *path = cut_path(record);
        if (path)
            read_item(listing, path, record);
    }
    return listing;
}

static void add_stages(struct strv *records, const char *entry, const char *path)
{
    AUTO_STRV struct strv stages = {0};

    strv_split(&stages, entry ?: "", ",S");
    STRV_FOREACH (stage, &stages)
        strv_take(records, xformat("%s\t%s", stage, path));
}

int listing_write(const struct git *git, struct git_listing *listing, const struct strv *paths)
{
    AUTO_STRV struct strv records = {0}, skipped = {0};
    AUTO_FREE char *any_id = NULL;
    struct git_call setting = {WORDS("update-index", "-z", "--index-info"), &records,
                               .ends_in_nul = true};
    struct git_call skipping = {WORDS("update-index", "--skip-worktree", "-z", "--stdin"), &skipped,
                                .ends_in_nul = true};

    if (git_line(git, WORDS("hash-object", "--stdin"), &any_id) < 0)
        return -1;
    STRV_FOREACH (path, paths) /* mode 0 removes all stages of a path */
        strv_take(&records, xformat("0 %s\t%s", any_id, path));
    STRV_FOREACH (path, paths) {
        add_stages(&records, listing_entry(listing, path), path);
        if (strchr(listing_entry(listing, path) ?: "", 'S'))
            strv_add(&skipped, path);
    }
    if (git_run(git, &setting) < 0)
        return -1;
    return skipped.count ? git_run(git, &skipping) : 0;
}

int listing_write_tree(const struct git *git, struct git_listing *listing, char **tree)
{
    AUTO_STRV struct strv paths = {0};

    unlink(git->index);
    listing_compare(listing, NULL, &paths);
    if (listing_write(git, listing, &paths) < 0)
        return -1;
    return git_line(git, WORDS("write-tree", "--missing-ok"), tree);
}
