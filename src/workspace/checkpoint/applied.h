/*
 * Keeping track of all that a box has changed in the user's folder, for the record and for the diff
 * and the undo of a live run. It is the difference between the snapshots `before` and `after`. Both
 * follow the user's changes to whatever the box has not touched. The index of the history has:
 *
 *   applied_ns       when the box's changes last reached the user's folder
 *   git_work         for each repository in which the box has worked: the `refs` that it moved,
 *                    and whether the user has worked there since (`is_followed`)
 *   entangled        the files that the two changed by turns, so that no undo can part them
 *   entangled_refs   the refs on which earlier commits of the box's lie beneath the user's
 */
#pragma once

#include "workspace/checkpoint/crossing.h"

void applied_note_file(struct crossing_entry *entry, const struct change *item);
void applied_note_repository(struct crossing_entry *entry, size_t repository);

/* Adds the labels of the entangled files. */
void applied_list_entangled(const struct history *history, bool with_refs, struct strv *labels);

/* After an undo. */
int applied_forget(struct history *history);
