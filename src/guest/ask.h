/*
 * The box's side of the ask socket, where the supervisor hears it. motte-ask, which is this same
 * program under another name, asks there for more; a boundary's launcher tells there what runs
 * behind the boundary.
 */
#pragma once

#include "lib/proto/ask.h"

/* Makes the socket on which the supervisor hears it. */
int ask_socket_open(void);

/* These return when the supervisor has it. `path` may be NULL. */
void launcher_report_exec(pid_t pid, const char *path, char *const argv[]);
void launcher_report_no_program(int reason);
void launcher_report_limit(enum guests_limit limit);

int ask_main(int argc, char **argv);
