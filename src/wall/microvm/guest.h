/* The parts of motte-microvm-init, which is process 1 of the guest. */
#pragma once

#include "wall/microvm/link.h"

#include <stdbool.h>

#define NEW_ROOT "/new"

/* Before the snapshot. The first gives the virtio port. */
int boot_drivers(void);
int root_prepare(void);
int network_prepare(void);

/* After the restore. */
int root_step(const struct welcome *welcome, enum step step, const char *path, const char *detail);
int root_enter(const struct welcome *welcome);
int forward_step(enum step step, const char *port, const char *detail);
int forwards_start(int port); /* which their process must not keep */
