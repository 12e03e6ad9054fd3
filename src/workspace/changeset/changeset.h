/*
 * A changeset: what a box changed, with all that is needed to show and apply it. It depends on
 * neither the box nor its mirror. A run has one in changeset/, guarded by the run's lock.
 *
 *   changes.json     the changes (change.h); written once, and last
 *   pending.json     the state of each change, and how many are pending
 *   content/         the contents before and after (content.h)
 *   git-N/           the objects of repository N (object_store.h)
 *   applied-N.json   the steps of each apply that can still be undone (apply/transaction.h)
 *   scratch/         temporary files of whoever holds the lock
 */
#pragma once

#include "workspace/changeset/change.h"
#include "workspace/changeset/content.h"

#define CHANGESET_DIR "changeset"

enum { CHANGESET_FORMAT = 2 };

struct changeset {
    char id[RUN_ID_SIZE]; /* of its run */
    int fd;               /* -1 if the run changed nothing */
    char *path;
    struct content content;
    struct changes changes;
    json_t *lineage; /* workspace/changeset/lineage.h; or NULL */
};

#define AUTO_CHANGESET SCOPED(changeset_close)
#define CHANGESET_CLOSED ((struct changeset){.fd = -1, .content = CONTENT_CLOSED})

/* Opens the folder `path` beneath `dir` with no changes, and makes it if need be. */
int changeset_make(int dir, const char *path, const char *id, struct changeset *set);

int changeset_write(const struct changeset *set);
int changeset_read(struct changeset *set); /* errno is ENOENT if it is not written */
void changeset_close(struct changeset *set);

bool changeset_exists(const struct run *run);
int changeset_remove(const struct run *run);

/* Opens a run's changeset as captured, migrating it if needed. It is empty if nothing changed. */
int changeset_open(const struct run *run, struct changeset *set);

/* The same, but without what the user has already applied from earlier `--from` runs. */
int changeset_open_for_review(const struct run *run, struct changeset *set);

/* Whether any change is pending, including those to files that git ignores. */
bool changeset_has_pending(const struct changeset *set);

/* Stores the states. Once no change is pending, the store no longer lists the run as open. */
int changeset_store_states(const struct state *state, const struct run *run,
                           const struct changeset *set);

/* Removes the content that only dropped changes need. `kept` are further lists that need some. */
void changeset_drop_content(const struct changeset *set, const struct changes *kept, size_t count);

/* Empties scratch/, and gives the absolute path of `name` in it. */
int changeset_clear_scratch(const struct changeset *set);
char *changeset_scratch(const struct changeset *set, const char *name);

/* A hash that differs if any change does. */
struct hash changeset_digest(const struct changeset *set);

/* A hash of all that an apply could take: both sides of each change that is still pending. */
struct hash changeset_pending_digest(const struct changeset *set);
