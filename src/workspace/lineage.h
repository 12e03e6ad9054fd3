/*
 * lineage.json, in the folder of a run made with `--from`: for each path, the versions that earlier
 * runs left and this one went on from. If the user applies those runs first, such a version is the
 * box's own work, and no conflict.
 */
#pragma once

#include "workspace/merge.h"

/* Gives `run` the changes that the judged `seed` will write, and what those went on from. */
int lineage_write(const struct run *run, const struct merge *seed);

int lineage_read(const struct run *run, struct merge *merge);

/* Whether `version` is one of them: a node, or the hash of an index's entries. */
bool lineage_has(const struct merge *merge, const struct change *change,
                 const struct node *version);
bool lineage_has_entries(const struct merge *merge, const struct change *change,
                         const struct hash *entries);

/* Tells of the earlier changes that this run undid, and that the workspace has all the same. */
void lineage_tell_undone(const struct merge *merge);
