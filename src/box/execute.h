/*
 * `filesystem.execute`: a box in which only some programs can start.
 *
 * Landlock refuses to execute any other file. But it must allow the dynamic loader, which can be
 * told to load any file that it can map. So every mount is also made noexec, but for those
 * programs and the folder of the system's libraries.
 */
#pragma once

#include "box/mount_plan.h"
#include "lib/os/landlock.h"

/* Adds the loader and the libraries to a mount plan whose `programs` are listed. */
int execute_plan(struct mount_plan *mounts);

/* Once all else is mounted beneath `root`. */
int execute_restrict(const struct mount_plan *mounts, int root, const struct landlock *rules);
