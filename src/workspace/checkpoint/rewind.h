/*
 * What it means to go back to a checkpoint. The box's later work goes, also where it has been
 * applied. What the user has synced since must not seem to have been reverted by the box:
 *
 * - In a live run it is merged into the checkpoint, since all that the box holds reaches the user.
 * - Otherwise the box gets the checkpoint exactly, and the bases forget those syncs.
 */
#pragma once

#include "workspace/checkpoint/history.h"

struct rewind {
    struct changes target;  /* the snapshot that the box is to have */
    struct snapshots bases; /* the changes to the history that go with that */
    struct strv merged;     /* the files in `target` that keep the user's later edits */
    bool has_users_git;     /* the user has worked with git since */
};

#define AUTO_REWIND SCOPED(rewind_free)

/* `present` is the box as it is, or its base. The history must be loaded. */
int rewind_plan(const struct history *history, const json_t *checkpoint, bool is_live,
                const struct changes *present, struct rewind *rewind);
void rewind_free(struct rewind *rewind);
