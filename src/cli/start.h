/*
 * Starting a long-lived box as an earlier one was started. A box's start.json has the `directory`
 * and the `flags` of its `motte start`, and the hash of each of its `policies` by its path.
 */
#pragma once

#include "cli/job.h"
#include "state/box_snapshot.h"
#include "state/long_lived_box.h"

int start_read(const struct long_lived_box *box, json_t **start);

/*
 * Starts the box `name`, or one with a new name for NULL, from `snapshot`; or with no snapshot
 * resumes it. It changes the working directory. Returns as a command does.
 */
int start_again(const json_t *start, const char *name, const struct box_snapshot *snapshot);

/* For --expire and --on-expire, and for `motte expire`. Either may be NULL. */
int expiry_parse(const char *time, const char *action, int64_t *ms, int *on_expire);

/* Stores the JSON object in the file at `path`, unless that is NULL, as the note of `folder`. */
int note_copy(const char *path, int folder);
