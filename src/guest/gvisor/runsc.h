/* runsc, as the launcher's child. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct runsc {
    pid_t pid;
    int from, to; /* its first process's stdout and stdin */
    int log;      /* its stderr */
};

struct runsc_options {
    bool root_is_shared; /* others may change it, so gVisor must not cache what it has seen there */
    bool has_systrap;
};

int runsc_start(struct runsc *runsc, struct runsc_options options);

/*
 * After the transport has failed: adds runsc's own message to the error. Returns true if it was
 * killed.
 */
bool runsc_explain(const struct runsc *runsc);
