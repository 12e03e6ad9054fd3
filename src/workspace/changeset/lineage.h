/*
 * The lineage of a run that was started with `--from`, stored in its lineage.json. For each path it
 * lists the versions that earlier runs gave its box, the latest first. Once the user has applied
 * one of those runs, this run's change is measured from that run's version.
 */
#pragma once

#include "workspace/changeset/changeset.h"
#include "workspace/mirror/lower.h"

#define LINEAGE_FILE "lineage.json"

/* Adds to a run's lineage that of `from`, and the `steps` that put from's changes into its box. */
int lineage_write(const struct run *run, const struct changeset *from, const struct changes *steps);

int lineage_read(const struct run *run, struct changeset *set);

/* Adds a no-op change for each file that an earlier run changed, and that this one changed back. */
int lineage_add_undone(struct changeset *set, struct lower lower);

/* Lets each change start from the latest of its earlier versions that the user has applied. */
void lineage_rebase(const struct run *run, struct changeset *set);

/* Whether `version` is an earlier version of that path. This works after those runs are removed. */
bool lineage_has(const struct changeset *set, const struct change *change,
                 const struct node *version);

/* Adds the hashes of all earlier versions to the keys of `needed`. */
void lineage_mark_needed(const struct changeset *set, json_t *needed);
