/*
 * The box's side of the ask socket (lib/proto/ask.h). motte-ask, which is motte-guest under another
 * name, asks there for grants. A boundary's launcher reports there what runs behind the boundary.
 */
#pragma once

#include "lib/proto/ask.h"

/* Makes the socket on which the supervisor receives these. */
int ask_socket_open(void);

/* These return when the supervisor has it. `path` may be NULL. */
void launcher_report_exec(pid_t pid, const char *path, char *const argv[]);
void launcher_report_no_program(int reason);
void launcher_report_limit(enum guests_limit limit);

int ask_main(int argc, char **argv);
