/*
 * Where a box's scratch space is stored. The home, /tmp, /var/tmp, the `writable` folders and what
 * is written to the root are in a folder of the box's own in the run's folder. /dev/shm, the
 * runtime folder and motte's own files are in the box's tmpfs.
 *
 * The watchdog removes the folder when its box has gone. A run is marked as ended only after
 * scratch_remove_all, so whoever recovers a run removes what a crash has left.
 *
 * A long-lived box has that folder in its own (state/long_lived_box.h), and keeps it if it is
 * saved. Each place is named by the hash of its path there, so that a later run and a saved layer
 * agree.
 */
#pragma once

#include "box/identity.h"
#include "box/mount_plan.h"
#include "state/run.h"

/* For a root that is an image: the folder that has its upper and work folders. */
#define SCRATCH_WRITTEN "written"

/* For a writable system folder: its upper folder, in the one that has its name. */
#define SCRATCH_UPPER "upper"

/* Whether the file system of `folder` can hold scratch space. */
bool scratch_is_fit(int folder);

/* Sets mounts->scratch, unless the state folder's file system is unfit to hold scratch space. */
void scratch_plan(struct mount_plan *mounts, const struct state *state, const struct run *run,
                  bool is_for_tool);

/* Makes that folder, if there is one, and those of the scratch mounts in it. */
int scratch_create(const struct mount_plan *mounts, const struct identity *identity);

/* In these three, `mount` is a scratch mount or a writable system folder, or NULL for the root. */
bool scratch_is_on_disk(const struct mount_plan *mounts, const struct mount *mount);

/* The path of what the box writes there, in mounts->scratch or else in the tmpfs. */
char *scratch_name(const struct mount_plan *mounts, const struct mount *mount);

/* The same for the mount at `path` in a box whose space `is_lasting`. The root has the path "/". */
char *scratch_name_of_place(const struct mount_plan *mounts, const char *path);

/*
 * If the box's `path` lies in scratch space on disk: returns the path in mounts->scratch of the
 * folder that takes what is written there, and points `inside` at the rest. Otherwise NULL.
 */
char *scratch_locate(const struct mount_plan *mounts, const char *path, const char **inside);

/* Opens whichever of the two holds that. Sets errno, and no message. */
int scratch_open_parent(const struct mount_plan *mounts, const struct mount *mount, int tmpfs);

/* Once all the boxes of the run have gone. */
int scratch_remove_all(const struct run *run);
