/* The mounts that every box has: the system's folders, /etc, /dev, /proc and /tmp. */
#pragma once

#include "box/identity.h"
#include "box/mount_plan.h"

#define BOX_HOSTNAME "motte"

struct system_facts {
    const struct identity *identity;
    const char *home;
    const char *run_id;
};

int system_add(struct mount_plan *mounts, const struct system_facts *facts);
