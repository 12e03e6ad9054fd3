/*
 * The operator is the one process that owns a desktop's screen. It starts the driver and the
 * program in each life of the box, and takes orders until one of them ends.
 */
#pragma once

#include "client/owned_box.h"
#include "policy/desktop.h"

struct operation {
    struct owned_box *owned;
    const struct desktop *policy;
    char *const *driver, *const *program; /* a whole machine has no program */
    int stop;                             /* readable once the desktop is to end */
    /* Called once, when orders can first be given; or NULL. */
    int (*announce)(const struct owned_box *owned);
};

/* Returns the program's exit status, or else the box's; the box has ended by then. */
int operate(struct operation *operation);
