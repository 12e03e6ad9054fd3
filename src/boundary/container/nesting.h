/*
 * A container with `nested: true`, whose command may make user namespaces and mount in them.
 *
 * Landlock forbids every mount, so such a box has no Landlock rules. Its files are guarded by its
 * mounts alone: the kernel locks those in a nested namespace, where none can be removed from what
 * it covers or be made writable.
 */
#pragma once

#include "boundary/container/container.h"

/* Refuses a settled mount plan whose guards would not hold in a nested namespace. */
int nesting_check_mounts(const struct mount_plan *mounts, const struct identity *identity);

/* The box's first process calls this in its cgroups, before it makes a cgroup namespace, */
int nesting_prepare(const struct limit_set *limits);

/* and this after that, while it has its capabilities. It sets how many namespaces can be made. */
int nesting_allow(void);
