/*
 * What motte itself puts in a kept home for the time of a run: mount points, the links on the way
 * to a granted path, and copies of granted files. None of it may stay there.
 *
 * Each is first added to a list outside the home. The list is undone when no box uses the home: at
 * the end of a run, or at the next start if motte was killed. It cannot be undone sooner, because
 * removing a mount point would detach another box's mount.
 */
#pragma once

#include "box/mount_plan.h"

struct home_stubs {
    char *folder; /* the kept home on the host, or NULL if the box has none */
    char *path;   /* of the home in the box */
    int home, list;
};

/*
 * Fails if another run has the copy of a granted file in this home. Other runs then wait until
 * home_stubs_place. `folder` may be NULL.
 */
int home_stubs_open(struct home_stubs *stubs, const char *folder, const char *path);

/* Before a copy is put there: keeps other runs out. Returns false if one is using the home. */
bool home_stubs_reserve(const struct home_stubs *stubs);

/* Lists what the box's mounts will add, and moves aside what is in the way of a copy. */
int home_stubs_place(struct home_stubs *stubs, const struct mount_plan *mounts);

/* The same for a grant that is about to be mounted in a running box. */
int home_stubs_add(const struct home_stubs *stubs, const struct mount *grant);

/* Once the box has gone. May be repeated. */
void home_stubs_close(struct home_stubs *stubs);
