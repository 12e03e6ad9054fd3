/* Taking a snapshot of a long-lived box (state/box_snapshot.h), and starting a box from one. */
#pragma once

#include "state/box_snapshot.h"
#include "state/long_lived_box.h"

/*
 * Fills a draft with the files of the box `name`, which may be running, frozen or saved. `label` is
 * the name that the snapshot is to get, for the record, or NULL. After a failure, and to drop a
 * draft that is not published, call snapshot_drop_draft.
 */
int snapshot_take_of_box(const struct state *state, const char *name, const char *label,
                         struct box_snapshot *draft);
void snapshot_drop_draft(const struct state *state, struct box_snapshot *draft);

/* Gives a box that was just claimed the snapshot's layers. Opens its changes as `from`, if any. */
int snapshot_give_to_box(const struct state *state, const struct box_snapshot *snapshot,
                         const struct long_lived_box *box, struct run *from);
