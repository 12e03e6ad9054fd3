/*
 * The plan of a run: its trees, their layers and the paths that are sensitive in them. It is stored
 * as plan.json until the run is finalized, and holds all that finalizing needs to know.
 */
#pragma once

#include "workspace/changeset/change.h"

struct plan {
    bool is_direct, is_live;
    bool is_partial;    /* its lower layers hold only what history_finish kept of them */
    bool is_real_copy;  /* an upper folder is a real copy, and no overlay's */
    int64_t written_ns; /* when it was first written, by its file system's clock */
    size_t tree_count;
    struct {
        char *path;
        char *lower; /* NULL for a direct tree, and for what lies beside the workspace */
        char *base;  /* the mirror beneath `lower`, if that is a delta; or NULL */
    } trees[CHANGE_TREES_MAX];
    char *own_git;        /* this workspace's own git folder, beneath the second tree; or NULL */
    struct strv kept_out; /* the files that were masked or left out for their secrets */
    struct strv withheld; /* the file_identity of those, and of the hidden paths */
    struct strv placeholders; /* the run's placeholders that are only digits */
    /* Absolute paths that are sensitive here though no rule names them, each with its reason. */
    struct strv guarded, reasons;
};

#define AUTO_PLAN SCOPED(plan_free)

int plan_write(int dir, const struct plan *plan);
int plan_read(int dir, struct plan *plan); /* errno is ENOENT if there is none */
bool plan_exists(int dir);

/* Before the box starts: makes `written_ns` later than the times of a real copy's files, if it can.
 */
void plan_touch(int dir);

int plan_remove(const struct run *run);
void plan_free(struct plan *plan);

#define TRACKS_SECRETS "once git tracks it, boxes get its secrets" /* a reason to be sensitive */

#define LEFT_OUT "left-out" /* the upper folder, kept because not all of it could be captured */
#define LEFT_OUT_BESIDE LEFT_OUT "-beside"

/* The names of a tree's "delta", "upper", "work", "listing" and LEFT_OUT in the run's folder. */
struct tree_file_name {
    char text[32];
};
struct tree_file_name tree_file_name(const char *part, size_t tree);

/* Marks the absolute `path` as sensitive: its final target, and each link on the way there. */
void plan_guard(struct plan *plan, const char *path, const char *reason);

/* The same for the files and the hooks that git's settings name. */
void plan_guard_git(struct plan *plan, const struct git_settings *settings);

/* Marks the target of each sensitive link as sensitive. `links` are absolute paths in the trees. */
void plan_guard_links(struct plan *plan, const struct strv *links);

/* Why a path in a tree is sensitive, git folders apart; NULL if it is not. */
const char *plan_reason(const struct plan *plan, size_t tree, const char *path, bool is_link);

/* The same for a path in a commit or an index. */
const char *plan_reason_to_track(const struct plan *plan, size_t tree, const char *path,
                                 bool is_link);

/* Whether the HEAD and index of the git folder at `path` in a tree are another worktree's. */
bool plan_is_foreign(const struct plan *plan, size_t tree, const char *path);
