/*
 * The box's network namespace: a loopback device, and no way out. It is the slowest thing in a box
 * to make, so a second process does that while the first builds the root.
 */
#pragma once

#include <sys/types.h>

#define BOX_RESOLVER "127.0.0.53"

struct network {
    pid_t maker;
    int fd;
    char stack[16384] __attribute__((aligned(16)));
};

int network_begin(struct network *network);
int network_enter(struct network *network);
