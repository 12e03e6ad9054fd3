/*
 * A listing: what an index or a commit holds, as a map from each path to its entry. An entry is
 * "MODE ID 0", with an S after it if the worktree skips the file. That of an unmerged path has such
 * a part for each of its stages, with commas between them.
 */
#pragma once

#include "lib/base/json.h"
#include "workspace/changeset/node.h"
#include "workspace/git/objects.h"

struct git_listing; /* where one is only read, NULL counts as empty */

#define AUTO_LISTING SCOPED(listing_free)

struct git_listing *listing_copy(struct git_listing *source); /* of NULL, a new and empty one */
void listing_free(struct git_listing **listing);

/* NULL if the path is not listed. */
const char *listing_entry(const struct git_listing *listing, const char *path);

/* A NULL entry removes the path. */
void listing_set(struct git_listing *listing, const char *path, const char *entry);

bool listing_is_empty(struct git_listing *listing);

/* Adds the paths whose entries differ, and sorts the list. */
void listing_compare(struct git_listing *left, struct git_listing *right, struct strv *paths);

/* A path that lies beneath another, where neither is unmerged; or NULL. */
const char *listing_find_clash(struct git_listing *listing);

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
int listing_of_index(const struct git *git, struct git_listing **listing);
int listing_of_commit(const struct git *git, const char *commit,
                      struct git_listing **listing); /* or NULL */

/* As bytes that depend only on its entries, and back. */
char *listing_format(struct git_listing *listing, size_t *length);
struct git_listing *listing_parse(const char *bytes, size_t length);

/* Gives `paths` in git's index the entries that they have in `listing`. */
int listing_write(const struct git *git, struct git_listing *listing, const struct strv *paths);

/* Makes a tree of a listing. `git` must name an index of its own, which this replaces. */
int listing_write_tree(const struct git *git, struct git_listing *listing, char **tree);
