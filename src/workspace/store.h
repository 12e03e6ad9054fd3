/*
 * The workspace store: what the state folder keeps for one workspace.
 *
 *   mirrors/NAME/    a mirror (mirror/mirror.h): those in use, and at most one idle one a tree
 *   homes/NAME/      a kept home (home.h)
 *   caches/KEY/      a kept cache (cache.h)
 *   claims/WHAT.ID   run ID is not yet finalized, and uses the mirror or home WHAT
 *   open/ID          run ID is not yet finalized, or has pending changes
 *   checked/         the files in which no secret was found (secrets/clean_cache.h)
 *   git.json         a cache of the user's git settings (git/settings.h)
 *   git/             a checked `.git` file (git/gitlink.h), borrowed objects (git/alternates.h)
 *   shown            what `motte diff last` showed (review/last_diff.h)
 *   commits.json     the new ids of commits that an apply signed or rebased (apply/rewritten.h)
 *   journal-*.json   an apply or an undo that is in progress (apply/transaction.h)
 *
 * A claim is a file and not a lock, because it must outlast a killed motte: that run's changes make
 * sense only against the mirror that it had. A flock on the store is held to make a claim, to act
 * on the absence of one, and for each transaction.
 */
#pragma once

#include "workspace/mirror/scan.h"
#include "workspace/workspace.h"

struct workspace_store {
    const struct state *state;
    char *path;
    int fd;
};

#define AUTO_WORKSPACE_STORE SCOPED(workspace_store_close)
#define WORKSPACE_STORE_CLOSED ((struct workspace_store){.fd = -1})

/* Opens `dir`, as state_workspace_dir gives it, makes it if need be, and waits for its lock. */
int workspace_store_lock(const struct state *state, const char *dir, struct workspace_store *store);
void workspace_store_close(struct workspace_store *store);

int workspace_store_claim(const struct workspace_store *store, const char *what,
                          const struct run *run);

/* Adds what is claimed, and drops the claims of runs that are gone. */
int workspace_store_list_claimed(const struct workspace_store *store, struct strv *claimed);

/*
 * Claims a mirror of the tree in `scope`, and sets `lower` and `base` in `tree`. If the mirror is
 * in use and out of date, a delta in the run's folder makes up the difference.
 */
int workspace_store_take_mirror(const struct workspace_store *store,
                                const struct workspace_request *request, size_t number,
                                const struct scan_scope *scope, struct scan_result *scanned,
                                struct workspace_tree *tree);

int workspace_store_mark_open(const struct workspace_store *store, const struct run *run);
/* Removes the entries in open/ whose runs no longer exist. */
int workspace_store_drop_stale_marks(const struct workspace_store *store);

/* These two need no lock. The first also removes the mirrors that are no longer needed. */
int workspace_store_drop_claims(const struct state *state, const struct run *run);
int workspace_store_mark_closed(const struct state *state, const struct run *run);
