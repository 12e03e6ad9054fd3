/*
 * A listing: what an index or a commit holds, as an object from each path to its entry. An entry is
 * "MODE ID 0", with an S after it if the worktree skips the file. That of an unmerged path has such
 * a part for each of its stages, with commas between them.
 */
#pragma once

#include "lib/base/json.h"
#include "workspace/changeset/node.h"
#include "workspace/git/objects.h"

/* NULL if the path is not listed. */
static inline const char *listing_entry(const json_t *listing, const char *path)
{
    return json_string_value(json_object_get(listing, path));
}

void listing_set(json_t *listing, const char *path, const char *entry); /* NULL removes it */

/* Adds the paths whose entries differ. */
void listing_compare(json_t *left, json_t *right, struct strv *paths);

/* Whether two entries, of which either may be NULL, differ at most in being skipped. */
bool entry_same(const char *left, const char *right);

unsigned entry_mode(const char *entry); /* of its first stage; 0 for NULL */
struct git_id entry_id(const char *entry);
bool entry_is_unmerged(const char *entry);
bool entry_is_submodule(const char *entry);

/* Whether the file `node`, which is open as `fd`, has the content of `entry`. That may be NULL. */
enum blob_match entry_match_file(const char *entry, const struct node *node, int fd);

/* Adds the blob of each stage. */
void entry_blobs(const char *entry, struct strv *ids);

/* A file that is only marked as to be added is not listed. */
int listing_of_index(const struct git *git, json_t **listing);
int listing_of_commit(const struct git *git, const char *commit, json_t **listing); /* or NULL */

/* As bytes that depend only on its entries, and back. */
char *listing_format(json_t *listing, size_t *length);
json_t *listing_parse(const char *bytes, size_t length);

/* Gives `paths` in git's index the entries that they have in `listing`. */
int listing_write(const struct git *git, json_t *listing, const struct strv *paths);

/* Makes a tree of a listing. `git` must name an index of its own, which this replaces. */
int listing_write_tree(const struct git *git, json_t *listing, char **tree);
