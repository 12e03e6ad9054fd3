/*
 * The workspace: how the user's files get into a box, and how the box's changes get back. This
 * module decides what the box is shown, and box/ mounts it. By default (`inputs: copy_in`), a file
 * takes five steps:
 *
 * 1. Mirror. prepare.c scans the user's folder and updates a private copy of it in the state folder
 * (mirror/, store.c). The scan skips hidden files (hide.c), leaves keys out and replaces secrets
 * with placeholders (secrets/). An unchanged file costs one stat.
 *
 * 2. Overlay. The box gets the mirror as the lower layer of an overlay, so all that it writes goes
 * to an upper folder that belongs to the run. plan.c stores where the layers are, so that a killed
 * run can still be finalized. `--from` first writes an earlier run's changes there (seed.c).
 *
 * 3. Changeset. When the box has ended, finalize.c has a confined child compare the upper folder
 * with the mirror (changeset/). It stores each difference by its hash, reads git's refs, index and
 * commits as values, and marks what is sensitive or ignored. Later steps read only the changeset.
 *
 * 4. Review. review/ prints the changeset for `motte diff`, escaping all that the box wrote.
 *
 * 5. Apply. apply/ merges each change with what the user's folder holds now, and restores masked
 * secrets. It writes the result in one transaction, whose journal lets `motte undo` reverse it.
 * This is the only code here that writes to the user's files.
 *
 * While the box runs, sync/ follows its files, and checkpoint/ keeps their earlier states. Steps 3
 * to 5 then work on those, in either direction: pending.c has what the user's commands call.
 *
 * git/ runs the user's git, confined, for all of these steps. With `inputs: direct` the box gets
 * the folder itself, and direct.c can only report what changed. home.c manages kept homes, and gc.c
 * frees unused mirrors.
 */
#pragma once

#include "policy/policy.h"
#include "state/run.h"
#include "workspace/git/settings.h"
#include "workspace/secrets/mask.h"

#include <sys/types.h>

/*
 * A folder in the workspace store that caches checks of a `.git` file, and borrowed git objects.
 * Whoever holds the store's lock may delete it.
 */
#define WORKSPACE_STORE_GIT "git"

/* The workspace, and the git folder that it points to if it is a worktree or a submodule. */
enum { WORKSPACE_TREES_MAX = 2 };

/*
 * A folder of the host that appears in the box at `path`. It is
 *   an overlay          if `upper` is set: `lower` is the mirror, `upper` takes the changes
 *   a read-only mirror  if only `lower` is set
 *   the folder itself   otherwise, writable under `inputs: direct`
 * Beneath an overlay, `lower` may be a delta (workspace/mirror/mirror.h), and then `base` is the
 * mirror. All are absolute, with no link in them.
 */
struct workspace_tree {
    char *path;
    char *lower, *base, *upper, *work;
    bool withholds; /* the mirror lacks a hidden file or a secret */
};

/* What git needs in the box in addition to the trees. Each string may be NULL. */
struct workspace_git {
    struct git_settings settings;
    char *ignores, *attributes; /* the text of the user's own rules */
    char *folder;               /* the git folder that has the objects */
    struct strv alternates;     /* where git looks for more of them */
    char *borrowed;             /* the folder to mount at each of those paths */
};

struct workspace {
    struct workspace_tree trees[WORKSPACE_TREES_MAX];
    size_t tree_count;
    struct strv masked; /* host paths in grants that the box must not see */
    char *home;         /* the folder of a kept home, or NULL */
    struct workspace_git git;
    struct strv grants; /* the granted paths that lie in the trees */
    json_t *inputs;     /* the fields of the `inputs` event */
    struct seed *seed;  /* what workspace_seed writes, or NULL */
};

struct workspace_request {
    const struct state *state;
    const struct run *run; /* locked; run->workspace is a real path */
    const struct policy *policy;
    const struct strv *grants;           /* the real paths of all that `read` and `write` grant */
    const struct strv *also_hidden;      /* what `hide` has kept out of the box by other means */
    const struct run *from;              /* the run of `--from`, locked; or NULL */
    const struct known_secrets *secrets; /* all that the run brokers, in any of its boxes */
    uid_t uid; /* who must own what the box is to change: not the caller, if that is root */
    gid_t gid;
    bool has_mounts; /* if not, the box gets a real copy, and root's box stays root */
    bool is_tools;   /* a tool's box, which gets its workspace from the agent's box */
    bool goes_on;    /* `from` is a saved box's, whose other files this box has too */
};

/* Prepares all that the box will be shown, in any `inputs` mode. For `none` it is nearly free. */
int workspace_prepare(const struct workspace_request *request, struct workspace **workspace);
void workspace_free(struct workspace **workspace);

/*
 * Writes the pending changes of `from` into the overlay of tree number `tree`, mounted at `root`.
 * Runs in the forked child that builds the box, as the box's user, before the command. It can use
 * only memory and descriptors that workspace_prepare left. Does nothing without `from`.
 */
int workspace_seed(const struct workspace *workspace, size_t tree, int root);

/*
 * Turns what the box wrote into pending changes (for `direct`, into a report), and releases the
 * mirror. It needs only the run's folder, so it also works for a killed run, and may be repeated.
 * `*changes` is an array with the fields of one `file` event for each change.
 */
int workspace_finalize(const struct state *state, const struct run *run, json_t **changes);

/* Adds what a tool's `hide` matches in the tree that it is to get at `path`, mounted at `root`. */
int workspace_find_hidden(const struct policy *policy, const char *workspace, const char *path,
                          int root, struct strv *masked);

/* Whether a running box may have written in its copy. This is cheap. */
bool workspace_is_touched(const struct run *run);

/* Releases all that workspace_prepare took, for a run whose command never started. */
int workspace_abandon(const struct state *state, const struct run *run);

/* Finishes or rolls back an interrupted apply, or waits for one in progress. This is cheap. */
int workspace_recover(const struct state *state, const char *workspace);

/* Adds the ids of this workspace's runs that are not finalized or have pending changes. */
int workspace_open_runs(const struct state *state, const char *workspace, struct strv *ids);
