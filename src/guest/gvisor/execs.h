/*
 * gVisor's kernel reports each exec on a socket. A child of the launcher forwards the reports to
 * the supervisor.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/strv.h"

#include <sys/types.h>

struct execs {
    pid_t pid;
    int running; /* a pipe, closed when the command has ended */
};

/* Before runsc starts. */
int execs_listen(void);

/* Takes the listener. */
int execs_follow(struct execs *execs, int listener);

/* Waits until all that was reported has been forwarded. */
void execs_finish(struct execs *execs);

/* Reads the untrusted body of one report. Pure. Returns the program's path as a new string. */
char *execs_parse(struct reader report, pid_t *pid, struct strv *argv);
