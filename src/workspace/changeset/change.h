/*
 * A list of changes. Each takes one path from one state to another. A change to a repository has
 * the path of the file that would hold it, such as .git/refs/heads/main, but its content is a
 * value: that of the ref, a listing of the index, or the entries of the stash (git/refs.h,
 * git/listing.h).
 *
 * A change is a no-op if its two states are equal. It then only records what the box found there,
 * because other changes depend on that.
 */
#pragma once

#include "workspace/changeset/node.h"
#include "workspace/changeset/sensitive.h"
#include "workspace/git/folder.h"
#include "workspace/workspace.h"

/* The workspace's trees, and then "/" for what the box wrote beside the workspace. */
enum { CHANGE_TREES_MAX = WORKSPACE_TREES_MAX + 1 };

/* The letters are those of pending.json. */
enum change_state {
    CHANGE_DROPPED = '0',
    CHANGE_PENDING = '1',
    CHANGE_APPLIED = 'a',
    CHANGE_ON_BRANCH = 'b',  /* it arrived in a commit that is not checked out */
    CHANGE_SUPERSEDED = 's', /* a run that went on from this one was applied */
};

/* Whether the box has staged or committed a file. */
enum tracking {
    TRACKING_NONE,
    TRACKING_STAGED,    /* its entry in the index changed */
    TRACKING_EDITED,    /* its entry in HEAD changed, and the file differs from that */
    TRACKING_COMMITTED, /* the same, and the file is as HEAD has it */
    TRACKING_SHOWN,     /* and the patches of the new commits show the whole change */
};

struct change {
    size_t tree;
    char *path; /* beneath the tree */
    struct node before, after;
    enum change_state state;
    int64_t time_ns;        /* when the box last wrote it, or 0 */
    char *target;           /* of the link that it leaves, or NULL */
    struct change *partner; /* a rename is a deletion and an addition that point at each other */
    char *sensitive;        /* the reason, or NULL */
    char *left_out;         /* why it was not taken in, and cannot be applied; or NULL */
    enum git_part git;
    enum tracking tracking;
    size_t checkout;   /* the checkout whose git folder or work tree holds it, or 0 */
    size_t git_offset; /* where in `path` the part beneath its git folder begins */
    size_t ignored;    /* the length of the topmost part of `path` that git ignores, or 0 */
    size_t database;   /* the length of the path of the database that it is a file of, or 0 */
    json_t *details;   /* what only its kind needs; each key is described where it is set */
    struct signature signature; /* of the file in place, in a transaction or a scan; not stored */
};

/* A git folder, and the work tree that goes with it. Their numbers start at 1. */
struct checkout {
    size_t tree;
    char *folder;
    /* The checkout with the objects and shared refs, which identifies the repository. */
    size_t main;
    size_t work_tree;
    char *work; /* NULL if it has none that the box saw */
    struct git_format format;
    bool is_new;
    json_t *history; /* of a main checkout: its new commits (see history_read); or NULL */
};

/* Sorted by tree, then by path_compare: all beneath a folder comes straight after it. */
struct changes {
    struct change *items;
    size_t count;
    struct strv trees;
    struct checkout *checkouts;
    size_t checkout_count;
    bool is_direct;      /* they were made in the folder itself, so none is pending */
    uint64_t unreadable; /* paths of a direct tree that could not be checked */
};

#define AUTO_CHANGES SCOPED(changes_free)
#define CHANGES_FOREACH(item, list) \
    for (struct change * (item) = (list)->items; (item) < changes_end(list); (item)++)

static inline struct change *changes_end(const struct changes *changes)
{
    return changes->count ? changes->items + changes->count : changes->items;
}

static inline struct checkout *changes_checkout(const struct changes *changes, size_t number)
{
    return &changes->checkouts[number - 1];
}

int change_order(const struct change *left, const struct change *right); /* as strcmp */

/* These move the items in memory, so call them before any `partner` is set. */
struct change *changes_add(struct changes *changes, size_t tree, const char *path);
void changes_sort(struct changes *changes);
void changes_join(struct changes *changes, struct changes *more); /* empties `more`, and sorts */
void changes_prune(struct changes *changes);                      /* takes out the dropped */

size_t changes_add_checkout(struct changes *changes, const struct checkout *checkout); /* copies */
void changes_copy_layout(struct changes *changes,
                         const struct changes *from); /* trees, checkouts */

struct change *changes_find(const struct changes *changes, size_t tree, const char *path);

/* The change to `name` in the git folder of a checkout. */
struct change *changes_find_git(const struct changes *changes, size_t checkout, const char *name);
void changes_free(struct changes *changes);

/* Whether `inner`, which may be the end of the list, lies beneath `outer`. */
bool changes_are_nested(const struct changes *changes, const struct change *outer,
                        const struct change *inner);

bool changes_tree_is_beside(const struct changes *changes, size_t tree);

static inline bool change_is_pending(const struct change *change)
{
    return change->state == CHANGE_PENDING;
}

static inline const char *change_git_name(const struct change *change)
{
    return change->path + change->git_offset;
}

bool change_is_noop(const struct change *change);
bool change_is_folder(const struct change *change); /* and never a file or link */
bool change_is_direct(const struct changes *changes, const struct change *change);

/* Whether it is to a file that the box got with placeholders for its secrets, or not at all. */
bool change_is_masked(const struct change *change);

/* Beside the workspace, or in the git folder of a new worktree there. */
bool change_is_beside(const struct changes *changes, const struct change *change);

/* A file of a new worktree, which is shown against the commit that was checked out there. */
bool change_is_in_new_worktree(const struct changes *changes, const struct change *change);

/* A ref, a HEAD, an index or a stash, which only git reads and writes. */
bool change_is_git_value(const struct change *change);

/* A git value, or a file that belongs with one. These are applied together or not at all. */
bool change_is_git_data(const struct change *change);

/* The number of its repository, or 0. */
size_t change_repository(const struct changes *changes, const struct change *change);

/* Whether the user sees it. A rename counts once, and a folder only if nothing in it does. */
bool change_is_listed(const struct changes *changes, const struct change *change);

const char *change_name(const struct change *change); /* "added", "renamed" and so on */

/* Its path as it is shown and recorded: relative in the workspace, and absolute outside it. */
char *change_label(const struct changes *changes, const struct change *change);

void change_set_detail(struct change *change, const char *key, json_t *value); /* takes `value` */

/* To and from the JSON of a stored file. Decoding checks each path before it can name a file. */
json_t *changes_encode(const struct changes *changes);
bool changes_decode(const json_t *document, struct changes *changes);
json_t *changes_encode_items(const struct changes *changes); /* without trees and checkouts */
bool changes_decode_items(const json_t *items, size_t tree_count, struct changes *changes);
json_t *node_encode(const struct node *node); /* NULL for none */
bool node_decode(const json_t *object, struct node *node);
json_t *bytes_if_any(const char *bytes); /* NULL for NULL */
