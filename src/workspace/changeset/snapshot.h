/*
 * A snapshot: the state of the workspace's trees at one moment, as the list of its differences from
 * the run's mirror. In each item, `before` is the mirror's node and `after` is the snapshot's.
 * Git's folders are plain files here. These functions are pure.
 */
#pragma once

#include "workspace/changeset/change.h"

/* Why the user's snapshot leaves out a hidden or secret file that has another name now. */

enum snapshot_listing {
    ONLY_DIFFERENCES,
    WITH_SHARED, /* and a no-op for each path where both differ from the mirror in the same way */
};

/*
 * Adds the changes that lead from one snapshot to another. Whatever lies beneath a path that `to`
 * had to leave out counts as unchanged.
 */
void snapshot_compare(const struct changes *from, const struct changes *to,
                      enum snapshot_listing listing, struct changes *changes);

/*
 * Carries out sorted changes that start from this snapshot. An item that then equals the mirror's
 * is kept only if it has a signature, which saves reading that file again.
 */
void snapshot_update(struct changes *snapshot, const struct changes *changes);

/* Adds a copy of what a snapshot holds of an item: its path, nodes, time and signature. */
struct change *snapshot_add(struct changes *changes, const struct change *item);

/* The part of an item's path beneath a `.git` folder or the second tree; or NULL. */
const char *snapshot_name_in_git_folder(const struct change *item);
