/* Which of the host's processes are those of a box that has no namespace for them. */
#pragma once

#include "lib/base/strv.h"

#include <sys/types.h>

struct process_ids {
    pid_t parent, group; /* both 0 if there is no such process or thread */
    bool is_stopped;     /* by a signal */
    char state;          /* the letter that ps shows */
};

struct process_ids process_ids_of(pid_t pid);
bool process_descends(pid_t pid, pid_t ancestor);

/* These add process ids, in decimal. */
void process_children(const char *pid, struct strv *pids);
void process_descendants(pid_t ancestor, struct strv *pids);
