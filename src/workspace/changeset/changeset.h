/*
 * A changeset: what a box changed, with all that it takes to show and apply that. It needs neither
 * the box nor its mirror. A run has one in changeset/, guarded by the run's lock.
 *
 *   changes.json     the changes (change.h). Written once, and last
 *   pending.json     the state of each, and how many wait
 *   content/         their states before and after (content.h)
 *   git-N/           the objects of repository N (object_store.h)
 *   applied-N.json   the steps of each apply that can still be undone
 * (workspace/apply/transaction.h) scratch/         whatever the holder of the lock needs for a
 * moment
 */
#pragma once

#include "workspace/changeset/change.h"
#include "workspace/changeset/content.h"

#define CHANGESET_DIR "changeset"

enum { CHANGESET_FORMAT = 2 };

struct changeset {
    char id[RUN_ID_LENGTH + 1]; /* of its run */
    int fd;                     /* -1 if the run changed nothing */
    char *path;
    struct content content;
    struct changes changes;
    json_t *lineage; /* workspace/changeset/lineage.h; or NULL */
};

#define AUTO_CHANGESET SCOPED(changeset_close)
#define CHANGESET_CLOSED                    \
    {                                       \
        .fd = -1, .content = CONTENT_CLOSED \
    }

/* Opens the folder `path` beneath `dir` with no changes, and makes it if need be. */
int changeset_make(int dir, const char *path, const char *id, struct changeset *set);

int changeset_write(const struct changeset *set);
int changeset_read(struct changeset *set); /* errno is ENOENT if it is not written */
void changeset_close(struct changeset *set);

bool changeset_exists(const struct run *run);
int changeset_remove(const struct run *run);

/* A run's own, as it was captured, and migrated if need be. A run that changed nothing has none. */
int changeset_open(const struct run *run, struct changeset *set);

/* The same to show or apply: what has come over from the runs before it is no change any more. */
int changeset_open_for_review(const struct run *run, struct changeset *set);

/* Also counts what git ignores. */
bool changeset_has_pending(const struct changeset *set);

/* Stores the states. The run keeps its mark on the workspace store for as long as any is pending.
 */
int changeset_store_states(const struct state *state, const struct run *run,
                           const struct changeset *set);

/* Removes the content that only dropped changes need. `kept` are further lists that need some. */
void changeset_drop_content(const struct changeset *set, const struct changes *kept, size_t count);

/* Empties scratch/, and gives the absolute path of `name` in it. */
int changeset_clear_scratch(const struct changeset *set);
char *changeset_scratch(const struct changeset *set, const char *name);

/* It differs if any change does. */
struct hash changeset_digest(const struct changeset *set);
