/* runsc, as the launcher's child. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct runsc {
    pid_t pid;
    int from, to; /* its first process's stdout and stdin */
    int log;      /* its stderr */
};

/* gVisor caches what it has seen of its root, unless that is shared: others may change it. */
int runsc_start(struct runsc *runsc, bool root_is_shared);

/*
 * After the transport has failed: adds runsc's own message to the error. Returns true if it was
 * killed.
 */
bool runsc_explain(const struct runsc *runsc);
