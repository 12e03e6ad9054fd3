/*
 * A crossing: changes that have gone from the box to the user's folder, or the other way. A file
 * crosses alone. The refs, index and objects of a repository cross together or not at all.
 */
#pragma once

#include "workspace/checkpoint/history.h"

enum direction { TO_HOST, TO_BOX };

struct crossing {
    enum direction direction;
    const struct changes *from, *to; /* snapshots */
    const struct changes *changes; /* the changeset between them, with its states as they are now */
    enum change_state state;       /* that of the changes which have crossed */
};

/* What it did to one repository. */
struct repository_result {
    bool is_held;  /* some of its data has not crossed, or the base has moved on since */
    bool has_news; /* a value crossed, and not only another way to store the same ones */
    bool has_work; /* that was more than its remote branches */
};

/* The entry of the history that is being made of a crossing. */
struct crossing_entry {
    const struct crossing *crossing;
    struct history *history;
    struct repository_result *results; /* by the number of the repository */
    struct snapshots changes;
};

/* The repository whose refs, index or objects a snapshot's item is a file of, or 0. */
size_t repository_of(const struct changes *layout, const struct change *item);

/* What one of the snapshots has now at the path of `item`, a difference between the crossing's. */
struct node entry_present(const struct crossing_entry *entry, enum snapshot_kind kind,
                          const struct change *item);

/* Gives a snapshot `node` at that path. */
void entry_set(struct crossing_entry *entry, enum snapshot_kind kind, const struct change *item,
               struct node node);

/* Gives a snapshot the files that `source` has for the refs, index and objects of a repository. */
void entry_take_repository(struct crossing_entry *entry, enum snapshot_kind kind,
                           const struct changes *source, size_t repository);

/* Carries the edit from `old` to `new` over to `*node`. Returns false if the two conflict. */
bool node_rebase(const struct content *content, const struct node *old, const struct node *new,
                 struct node *node);
