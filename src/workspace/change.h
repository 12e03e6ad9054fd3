/*
 * The changes of a sealed run, and their files in the run's folder:
 *
 *   changes.json   what the box changed. Written once, and only if there is anything
 *   pending.json   which of those changes still wait; absent when none does
 *   content/       the files and link targets from before and after, each named by its hash
 */
#pragma once

#include "workspace/node.h"
#include "workspace/sensitive.h"
#include "workspace/workspace.h"

struct change {
    size_t tree;
    char *path; /* beneath the tree */
    struct node before, after;
    int64_t time_ns;        /* when the box last wrote it, or 0 */
    char *target;           /* of the link that it leaves, or NULL */
    struct change *partner; /* a rename is a deletion and an addition that point at each other */
    char *sensitive;        /* the reason, or NULL */
    char *left_out;         /* why it was not taken in, and cannot be applied; or NULL */
    enum git_part git;
    size_t git_offset; /* where in `path` the part beneath its git folder begins */
    bool is_ignored;
    bool is_pending;
};

/* Sorted by tree, then by path_compare: all beneath a folder comes straight after it. */
struct changes {
    struct change *items;
    size_t count;
    struct strv trees;
    bool is_live;        /* they were made in the folder itself, and none is pending */
    uint64_t unreadable; /* paths of a live tree that could not be checked */
};

#define AUTO_CHANGES SCOPED(changes_free)

static inline struct change *changes_end(const struct changes *changes)
{
    return changes->count ? changes->items + changes->count : changes->items;
}

/* Both move the items, so they come before any partner is set. */
struct change *changes_add(struct changes *changes, size_t tree, const char *path);
void changes_sort(struct changes *changes);

struct change *changes_find(const struct changes *changes, size_t tree, const char *path);
void changes_free(struct changes *changes);
void change_free(struct change *change);

/* Whether `inner`, which may be the end of the list, lies beneath `outer`. */
bool changes_nest(const struct changes *changes, const struct change *outer,
                  const struct change *inner);

/* Whether a person is told of it: a rename counts once, and a folder only if nothing in it does. */
bool change_is_listed(const struct changes *changes, const struct change *change);

const char *change_name(const struct change *change); /* "added", "renamed" and so on */
bool change_is_folder(const struct change *change);   /* and never a file or link */
bool change_is_git_data(const struct change *change);
char *change_git_folder(const struct change *change); /* beneath the tree */

/* Its path for a person or a record: relative in the workspace, absolute outside it. */
char *change_label(const struct changes *changes, const struct change *change);

/* A run that changed nothing reads as an empty list. */
int changes_read(const struct run *run, struct changes *changes);
int changes_write(const struct run *run, const struct changes *changes);
bool changes_are_written(const struct run *run);

/* Stores which are pending. With the last of them go the contents, and the run's mark. */
int changes_settle(const struct state *state, const struct run *run, const struct changes *changes);
