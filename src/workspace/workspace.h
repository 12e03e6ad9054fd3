/*
 * The workspace as a run needs it: prepared before the box starts, finalized after it has gone.
 * This module decides what the box is shown; the box module mounts it.
 */
#pragma once

#include "policy/policy.h"
#include "state/run.h"
#include "workspace/git/settings.h"
#include "workspace/secrets/mask.h"

#include <sys/types.h>

/* On the workspace store: the proof of a `.git` file, and borrowed objects. It can go whenever that
 * is locked. */
#define WORKSPACE_STORE_GIT "git"

/* The workspace, and the git folder that it points to if it is a worktree or a submodule. */
enum { WORKSPACE_TREES_MAX = 2 };

/*
 * A folder of the host that appears in the box at `path`. It is
 *   an overlay          if `upper` is set: `lower` is the mirror, `upper` takes the changes
 *   a read-only mirror  if only `lower` is set
 *   the folder itself   otherwise, writable under `inputs: live`
 * Beneath an overlay, `lower` may be a delta (workspace/mirror/mirror.h), and then `base` is the
 * mirror. All are absolute, with no link in them.
 */
struct workspace_tree {
    char *path;
    char *lower, *base, *upper, *work;
    bool withholds; /* the mirror lacks a hidden file or a secret */
};

/* What git needs in the box beside the trees. Each string may be NULL. */
struct workspace_git {
    struct git_settings settings;
    char *ignores, *attributes; /* the text of the user's own rules */
    char *folder;               /* the git folder that has the objects */
    struct strv alternates;     /* where git looks for more of them */
    char *borrowed;             /* the folder to show there */
};

struct workspace {
    struct workspace_tree trees[WORKSPACE_TREES_MAX];
    size_t tree_count;
    struct strv frozen; /* host paths in live trees that the box must not change or move */
    struct strv masked; /* host paths in live trees and grants that the box must not see */
    char *home;         /* the folder of a kept home, or NULL */
    struct workspace_git git;
    json_t *inputs;    /* the fields of the `inputs` event */
    struct seed *seed; /* what workspace_seed writes, or NULL */
};

struct workspace_request {
    const struct state *state;
    const struct run *run; /* locked; run->workspace is a real path */
    const struct policy *policy;
    const struct strv *grants;           /* the real paths of all that `read` and `write` grant */
    const struct run *from;              /* locked, or NULL */
    const struct known_secrets *secrets; /* all that the run brokers, in any of its boxes */
    uid_t uid; /* who must own what the box is to change: not the caller, if that is root */
    gid_t gid;
    bool has_mounts; /* without them the box gets a real copy, and root's box stays root */
    bool is_tools;   /* then the workspace itself is left out, as it comes from the agent's box */
};

/* Works for every `inputs` mode, and costs next to nothing for `none`. */
int workspace_prepare(const struct workspace_request *request, struct workspace **workspace);
void workspace_free(struct workspace **workspace);

/*
 * Writes the pending changes of `from` into the overlay of tree number `tree`, mounted at `root`.
 * Runs in the forked child that builds the box, as the box's user, before the command. It can use
 * only memory and descriptors that workspace_prepare left. Does nothing without `from`.
 */
int workspace_seed(const struct workspace *workspace, size_t tree, int root);

/*
 * Turns what the box left into pending changes (for `live`, into a report), and lets go of the
 * mirror. Needs only the run's folder, so it serves a killed run too, and may be repeated.
 * `*changes` is an array with the fields of one `file` event for each change.
 */
int workspace_finalize(const struct state *state, const struct run *run, json_t **changes);

/* Adds what a tool's `hide` matches in the tree that it is to get at `path`, mounted at `root`. */
int workspace_find_hidden(const struct policy *policy, const char *workspace, const char *path,
                          int root, struct strv *masked);

/* Lets go of all that workspace_prepare took, for a run whose command never started. */
int workspace_abandon(const struct state *state, const struct run *run);

/* Finishes or takes back an apply that was cut short, or waits for one that is under way. Quick. */
int workspace_recover(const struct state *state, const char *workspace);

/* Adds the ids of this workspace's runs that are unsealed or have pending changes. Quick. */
int workspace_open_runs(const struct state *state, const char *workspace, struct strv *ids);
