/*
 * The box's side of the ask socket, where the supervisor hears it. motte-ask, which is this same
 * program under another name, asks there for more; a boundary's launcher tells there what runs
 * behind the boundary.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define ASK_NAME "motte-ask"

/* What a guest's own kernel has held the box to. */
enum guests_limit { GUESTS_MEMORY, GUESTS_PROCESSES, GUESTS_DISK, GUESTS_LIMITS };

/* What a launcher sends. For an exec, the path and the arguments follow, each NUL-ended. */
struct launcher_note {
    enum { NOTE_EXEC = 1, NOTE_NO_PROGRAM, NOTE_LIMIT } kind; /* no question starts so */
    int value; /* the process id, the errno, or the limit */
    int truncated;
};

enum { ASK_NOTE_MAX = 64 << 10 };

/* Makes the socket on which the supervisor hears it. */
int ask_socket_open(void);

/* These return when the supervisor has it. `path` may be NULL. */
void launcher_report_exec(pid_t pid, const char *path, char *const argv[]);
void launcher_report_no_program(int reason);
void launcher_report_limit(enum guests_limit limit);

int ask_main(int argc, char **argv);
