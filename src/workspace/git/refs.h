/*
 * Refs by value, read and moved by git, so it does not matter how a repository stores them. A value
 * is an id, or "ref: NAME" for a symbolic ref. A set of refs is an object from names to values.
 */
#pragma once

#include "lib/base/json.h"
#include "workspace/git/program.h"

#define GIT_HEAD_ID "@" /* a key beside the names: the commit of HEAD, if it has one yet */
#define GIT_STASH_REF "refs/stash"

/* HEAD and its like are always read. */
enum ref_scope { REFS_HEAD_ONLY, REFS_OF_WORKTREE, REFS_ALL };

int git_refs_read(const struct git *git, enum ref_scope scope, json_t **refs);

/* NULL if there is no such ref. */
static inline const char *git_ref(const json_t *refs, const char *name)
{
    return json_string_value(json_object_get(refs, name));
}

void git_ref_set(json_t *refs, const char *name, const char *value); /* NULL removes it */

/* Adds the names whose values differ, and sorts the list. */
void git_refs_compare(json_t *left, json_t *right, struct strv *names);

/* Two values, of which either may be NULL. */
bool git_same(const char *left, const char *right);

/* The ref that a symbolic value names, or NULL. */
const char *git_ref_target(const char *value);

/* Adds the ids among the values of the refs whose names start with `prefix`. */
void git_ref_ids(json_t *refs, const char *prefix, struct strv *ids);

/* From each branch that is checked out to the path of its worktree. */
int git_checked_out(const struct git *git, json_t **paths);

struct ref_move {
    const char *name;
    const char *from, *to; /* NULL for absent */
};

/*
 * Moves refs in one transaction that compares their old values. What git cannot put in the same one
 * goes before it (a deletion that makes room) or after it (HEAD, and symbolic refs).
 */
int git_refs_move(const struct git *git, const struct ref_move *moves, size_t count,
                  const char *reason);

/* The stash, oldest first, each entry as "ID MESSAGE". */
int git_stash_read(const struct git *git, struct strv *entries);

/* Drops the entries that only `from` has, and pushes those that only `to` has. May be repeated. */
int git_stash_change(const struct git *git, const struct strv *from, const struct strv *to);
