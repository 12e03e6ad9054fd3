/*
 * lineage.json, in the folder of a run made with `--from`: for each path, the versions that its box
 * was given by the runs before it, the latest first. Once the user has applied such a run, that
 * version is what this run's change starts from.
 */
#pragma once

#include "workspace/changeset/changeset.h"
#include "workspace/mirror/lower.h"

/* Gives `run` the lineage of `from`, and the `steps` that put the changes of that into its box. */
int lineage_write(const struct run *run, const struct changeset *from, const struct changes *steps);

int lineage_read(const struct run *run, struct changeset *set);

/* Adds a void change for each file that an earlier run changed, and that this one changed back. */
int lineage_add_undone(struct changeset *set, struct lower lower);

/* Lets each change start from the latest of its earlier versions that the user has applied. */
void lineage_rebase(const struct run *run, struct changeset *set);

/* Whether `version` is one of them, which holds also after their runs are gone. */
bool lineage_has(const struct changeset *set, const struct change *change,
                 const struct node *version);

/* Adds their hashes to the keys of `needed`. */
void lineage_mark_needed(const struct changeset *set, json_t *needed);
