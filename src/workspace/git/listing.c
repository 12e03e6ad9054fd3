#include "workspace/git/listing.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "workspace/git/refs.h"

#include <sys/stat.h>

enum { SUBMODULE_MODE = 0160000 };

void listing_set(json_t *listing, const char *path, const char *entry)
{
    if (entry)
        json_object_set_new_nocheck(listing, path, json_string_nocheck(entry));
    else
        json_object_del(listing, path);
}

void listing_compare(json_t *left, json_t *right, struct strv *paths)
{
    const char *path;
    json_t *entry;

    json_object_foreach (left, path, entry)
        if (!json_equal(entry, json_object_get(right, path)))
            strv_add(paths, path);
    json_object_foreach (right, path, entry)
        if (!json_object_get(left, path))
            strv_add(paths, path);
    strv_sort(paths);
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
static int drop_intents(const struct git *git, json_t *listing)
{
    AUTO_STRV struct strv real = {0};
    json_auto_t *kept = allocated(json_object());
    AUTO_FREE char *empty = NULL;

    if (git_line(git, WORDS("hash-object", "-t", "tree", "--stdin"), &empty) < 0 ||
        list(
            git,
            WORDS("diff-index", "--cached", "--ita-invisible-in-index", "--name-only", "-z", empty),
            &real) < 0)
        return -1;
    STRV_FOREACH (path, &real)
        listing_set(kept, path, listing_entry(listing, path));
    json_object_clear(listing);
    return json_object_update(listing, kept);
}

int listing_of_index(const struct git *git, json_t **listing)
{
    json_auto_t *found = allocated(json_object());
    AUTO_STRV struct strv records = {0};
    bool has_empty = false;

    if (list(git, WORDS("ls-files", "--stage", "-t", "-z"), &records) < 0)
        return -1;
    STRV_FOREACH (record, &records) {
        const char *path = cut_path(record), *facts = strchr(record, ' ');

        if (!path || !facts)
            continue;

        const char *stages = listing_entry(found, path);
        AUTO_FREE char *entry = xformat("%s%s%s%s", stages ?: "", stages ? "," : "", facts + 1,
                                        *record == 'S' ? "S" : "");
        listing_set(found, path, entry);
        has_empty |= strstr(facts, " e69de29bb2d1") || strstr(facts, " 473a0f4c3be8");
    }
    if (has_empty && drop_intents(git, found) < 0)
        return -1;
    *listing = json_incref(found);
    return 0;
}

int listing_of_commit(const struct git *git, const char *commit, json_t **listing)
{
    AUTO_STRV struct strv records = {0};

    if (commit && list(git, WORDS("ls-tree", "-r", "-z", "--full-tree", commit), &records) < 0)
        return -1;
    *listing = allocated(json_object());
    STRV_FOREACH (record, &records) {
        const char *path = cut_path(record), *id = strrchr(record, ' ');
        AUTO_FREE char *entry = xformat("%06o%s 0", entry_mode(record), id ?: "");

        if (path)
            listing_set(*listing, path, entry);
    }
    return 0;
}

char *listing_format(json_t *listing, size_t *length)
{
    AUTO_STRV struct strv paths = {0};
    char *bytes;
    FILE *out = allocated(open_memstream(&bytes, length));

    listing_compare(listing, NULL, &paths);
    STRV_FOREACH (path, &paths)
        fprintf(out, "%s\t%s%c", listing_entry(listing, path), path, '\0');
    fclose(out);
    return bytes;
}

json_t *listing_parse(const char *bytes, size_t length)
{
    json_t *listing = allocated(json_object());

    for (size_t at = 0; at < length; at += strnlen(bytes + at, length - at) + 1) {
        AUTO_FREE char *record = xstrndup(bytes + at, length - at);
        const char *path = cut_path(record);

        if (path)
            listing_set(listing, path, record);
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

int listing_write(const struct git *git, json_t *listing, const struct strv *paths)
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

int listing_write_tree(const struct git *git, json_t *listing, char **tree)
{
    AUTO_STRV struct strv paths = {0};

    unlink(git->index);
    listing_compare(listing, NULL, &paths);
    if (listing_write(git, listing, &paths) < 0)
        return -1;
    return git_line(git, WORDS("write-tree", "--missing-ok"), tree);
}
