/*
 * Derived runs. The changeset between two snapshots of a run is kept in a folder that looks like
 * that of a run which has ended, and has the id RUN@NAME (state/run.h). So diff, apply, undo and
 * --from work on it as they do on any run. These are the names:
 *
 *   NUMBER      the changes that were pending at that checkpoint
 *   NUMBER+N    those that lead back to it (rewind.h), as of version N of the bases
 *   applied-N   all that has been applied, as of version N of the history
 *   undo-N      the changes that would take that back
 *   direct-N    what a box has changed so far in the folder itself
 *   live, sync  one exchange between the box and the user's folder, while it lasts
 *
 * Each is a cache, unless it has an apply that can be undone.
 */
#pragma once

#include "workspace/changeset/capture.h"
#include "workspace/checkpoint/history.h"

/* The plan of the history's run, whether that has ended or not. */
int history_read_plan(const struct history *history, struct plan *plan);

/* Makes one, in place of any with that name. `request` needs its plan, snapshots and purpose. */
int derived_make(const struct history *history, const char *name, struct capture_request request,
                 struct run *derived);

int derived_open_named(const struct history *history, const char *name, struct run *derived);

/* These open one, and make it first if need be. */
int derived_open_checkpoint(struct history *history, const json_t *checkpoint, struct run *derived);
int derived_open_applied(struct history *history, struct run *derived);
int derived_open_undo(struct history *history, struct run *derived);

/* The two snapshots from which a checkpoint's was made. */
int derived_read_snapshots(const struct history *history, const struct run *derived,
                           struct changes *from, struct changes *to);

/* Whether `motte diff` has just shown that checkpoint, or an undo or a rewind needs it. */
bool derived_is_in_use(const struct history *history, json_int_t number);

/* Adds the ids of a run's derived runs that are checkpoints. */
void derived_list(const struct run *run, struct strv *ids);

int derived_remove(const struct history *history, const char *name);
