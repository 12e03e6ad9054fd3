/*
 * A stored snapshot of a long-lived box, snapshots/NAME/ in the state folder. It has what
 * state/saved.h describes, with `created` in its saved.json, and perhaps a note as a box has.
 *
 * It is filled as a draft, whose name starts with a dot, and becomes one again to be removed.
 * Whoever uses one holds a shared flock on its folder, so a draft with no lock is left over.
 */
#pragma once

#include "state/saved.h"

#define BOX_SNAPSHOTS "snapshots"

struct box_snapshot {
    char *name;
    int fd;
    json_t *saved;
};

#define AUTO_BOX_SNAPSHOT SCOPED(box_snapshot_close)
#define BOX_SNAPSHOT_CLOSED \
    {                       \
        NULL, -1            \
    }

/* Fails unless a new snapshot could have this name. errno is EEXIST if it is taken. */
int box_snapshot_check_name(const struct state *state, const char *name);

int box_snapshot_begin(const struct state *state, struct box_snapshot *draft);

int box_snapshot_publish(const struct state *state, struct box_snapshot *draft, const char *name);

/* errno is ENOENT if there is none. It cannot be removed until it is closed. */
int box_snapshot_open(const struct state *state, const char *name, struct box_snapshot *snapshot);
void box_snapshot_close(struct box_snapshot *snapshot);

/* Adds the names, in order. */
int box_snapshot_list(const struct state *state, struct strv *names);

/* The boxes that started from it are not affected. errno is ENOENT if there is none. */
int box_snapshot_remove(const struct state *state, const char *name);

/* Removes the drafts that nobody holds. saved_sweep then frees their layers. */
void box_snapshot_remove_drafts(const struct state *state);
