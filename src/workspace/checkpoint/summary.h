/* What `motte checkpoints` says of the changes between one checkpoint and the next. Pure. */
#pragma once

#include "workspace/changeset/change.h"

/*
 * A new object with the counts `added`, `modified` and `deleted`, the first few `paths`, and in
 * `refs` the first few of git's refs that moved.
 */
json_t *summary_of_changes(const struct changes *changes);

/* Whether it has no file and no ref, as after `git status` has rewritten the index. */
bool summary_is_empty(const json_t *summary);
