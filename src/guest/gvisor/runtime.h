/* runsc, as the launcher's child. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct runtime {
    pid_t pid;
    int from, to; /* its first process's stdout and stdin */
    int log;      /* its stderr */
};

int runtime_start(struct runtime *runtime);

/* After the link has failed: adds runsc's own words to the error. Returns true if it was killed. */
bool runtime_explain(const struct runtime *runtime);

/* Makes this process `uid` and `gid` in a new user namespace, where it has every capability. */
int become_in_namespace(uid_t uid, gid_t gid);
