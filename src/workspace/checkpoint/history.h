/*
 * The history of a run's workspace, in checkpoints/ in the run's folder. It follows these snapshots
 * (changeset/snapshot.h) through time:
 *
 *   box             the box's files, as of the latest checkpoint
 *   box base        what the box and the user last agreed on. Pending changes start from it.
 *   host base       the same, but with the user's bytes for git's files. A sync starts from it.
 *   yours           the user's folder as far as the user has changed it, for a rewind
 *   before, after   between these two lies all that the box has changed in the user's folder
 *
 * Until something is applied or synced, all but the first are empty: they equal the mirror.
 *
 *   index.json   the entries, oldest first. Writing this file commits a change to the history.
 *   N.json       how one entry changes each snapshot
 *   content/     the contents that all the snapshots share (changeset/content.h)
 *   derived/     changesets that are made from two snapshots (derived.h)
 *   plan.json    once the run has ended: its plan, with what is kept of the mirror in lower*
 *
 * The index also has `shown`, the derived run that `motte diff` showed last, `rewound`, the
 * checkpoint that undoes the last rewind, and `synced` once there has been a sync. applied.h
 * describes the rest.
 *
 * An entry with a `number` is a checkpoint, and also has `time`, `reason`, `summary` and perhaps a
 * `name`. Any other entry only moves the bases, and is folded into the next checkpoint. Each use of
 * the history holds a flock on its folder, which is taken before that of the workspace store.
 */
#pragma once

#include "workspace/changeset/content.h"
#include "workspace/changeset/snapshot.h"

#define CHECKPOINT_START "start"
#define CHECKPOINT_END "end"

enum snapshot_kind {
    SNAPSHOT_BOX,
    SNAPSHOT_BOX_BASE,
    SNAPSHOT_HOST_BASE,
    SNAPSHOT_YOURS,
    SNAPSHOT_BEFORE,
    SNAPSHOT_AFTER,
    SNAPSHOTS
};

/* All the snapshots, or the changes to each. */
struct snapshots {
    struct changes of[SNAPSHOTS];
};

#define AUTO_SNAPSHOTS SCOPED(snapshots_free)
void snapshots_free(struct snapshots *snapshots);

struct history {
    const struct state *state;
    const struct run *run;
    int fd;
    struct content content;
    json_t *index;
    struct snapshots now; /* after history_load */
    json_int_t loaded;    /* the version of the history that `now` is */
};

#define AUTO_HISTORY SCOPED(history_close)
#define HISTORY_CLOSED ((struct history){.fd = -1, .content = CONTENT_CLOSED})

bool history_exists(const struct run *run);

/* The index as it was last committed, without the lock; or NULL. */
json_t *history_peek_index(const struct run *run);

/* Opens it, makes it if need be, and waits for its lock. */
int history_open(const struct state *state, const struct run *run, struct history *history);
int history_lock(struct history *history); /* again, after history_unlock */
void history_unlock(const struct history *history);
void history_close(struct history *history);

int history_load(struct history *history);

/* The snapshots as they were at a checkpoint. */
int history_read_at(const struct history *history, const json_t *checkpoint,
                    struct snapshots *snapshots);

static inline json_t *history_entries(const struct history *history)
{
    return json_object_get(history->index, "entries");
}

/* It differs after each change to a snapshot. */
json_int_t history_version(const struct history *history);

/* The same for the bases alone: now, or for an entry, as they were then. */
json_int_t history_base_version(const struct history *history, const json_t *entry);

/* 0 for an entry that is no checkpoint, and for NULL. */
json_int_t checkpoint_number(const json_t *entry);

/* The checkpoint with that name or number, or NULL. */
json_t *history_find(const struct history *history, const char *name);
int history_fail_to_find(const struct history *history, const char *name);
json_t *history_find_number(const struct history *history, json_int_t number);

/*
 * Changes the loaded snapshots, in a new entry. `checkpoint` has the fields that make it one, and
 * is taken; or it is NULL. Each list of changes is sorted.
 */
int history_append(struct history *history, const struct snapshots *changes, json_t *checkpoint);

/* The same for an entry that is no checkpoint, unless it would be empty. It sorts the changes. */
int history_move_bases(struct history *history, struct snapshots *changes);

/* Folds entry number `position` into the next one. */
int history_drop(struct history *history, size_t position);

/* Stores the index after a change to its fields. */
int history_write_index(const struct history *history);

/* Adds the changes of all entries to all snapshots, in no order. */
int history_list_changes(const struct history *history, struct changes *all);
