/* Reading what a box changed out of the upper folder of its overlay. */
#pragma once

#include "workspace/changeset/change.h"
#include "workspace/changeset/content.h"
#include "workspace/mirror/lower.h"

/* What spares a scan of a running box from reading all again. */
struct rescan {
    const struct changes *known; /* an earlier snapshot, with signatures */
    const char *root;            /* the absolute path of the tree */
    const json_t *changed;       /* by absolute path, the known folders to enter; or NULL for all */
    struct changes *skipped;     /* gains the others */
};

/*
 * Adds the differences in order, and stores their contents. `upper` is left as it was. If it is a
 * real copy, what it lacks was deleted, and `copied_ns` is when the copy was complete. For an
 * overlay, `copied_ns` is 0.
 *
 * `rescan` may be NULL. With it, the result also has a no-op for each other path in `upper`.
 */
int collect(size_t tree, int upper, struct lower lower, int64_t copied_ns,
            const struct content *content, const struct rescan *rescan, struct changes *changes);

/* Reasons to be left out that hold only while the box runs. */
#define CHANGED_WHILE_READ "it changed while it was being read"
#define UNREADABLE_FOR_NOW "it cannot be read until the run ends"
#define BEING_RENAMED "it is being renamed"
bool is_left_out_for_now(const struct change *change);

/* Adds a no-op change for a path that the box left as it was. */
int collect_unchanged(size_t tree, struct lower lower, const char *path,
                      const struct content *content, struct changes *changes);

/*
 * Holes and extra hard links cost a box no disk space, but could cost motte hours of hashing. This
 * subtracts that part of a file's size from `budget`, or returns false if it does not fit.
 */
#define SPARSE_BYTES_MAX (4ULL << 30)
bool sparse_bytes_fit(const struct stat *status, uint64_t *budget);
