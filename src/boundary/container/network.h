/*
 * The box's network namespace: a loopback device, and no way out but its listeners. It is the
 * slowest thing in a box to make, so a second process does that while the first builds the root.
 */
#pragma once

#include "box/listeners.h"

#include <sys/types.h>

struct network {
    pid_t pid;
    int fd;
};

/* The listeners go to the supervisor on `channel`. This process's copies close at its exec. */
int network_begin(struct network *network, struct listeners *listeners, int channel);
int network_enter(const struct network *network);
