/*
 * The mux runs a command behind a boundary that only bytes can cross. Its outer side is a launcher,
 * which is the container's command and behaves as the real one does: its streams, terminal, signals
 * and exit status. Its inner side is the first process behind the boundary.
 *
 * Both take the two directions of one byte stream, which may be the same descriptor, and make them
 * non-blocking. The outer side speaks first, so the stream must keep bytes until they are read.
 */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

struct exec_spec {
    char *const *argv, *const *env;
    const char *directory;
    mode_t umask;
    uid_t uid; /* the command becomes this user, unless the inner side already is */
    gid_t gid;
    rlim_t processes, file_size; /* 0 leaves the limit as it is */
    bool execs_are_told;  /* by the launcher, with launcher_report_exec; else only the command is */
    bool has_own_signals; /* none is blocked or ignored, whatever this process does with them */
    bool is_file_op;      /* only for an exec server: see guest/file_op.h */
};

/* The order to run `argv` as this process was run, but with no limit on processes. */
struct exec_spec exec_spec_inherit(char *const argv[]);

/*
 * The outer side. Returns the command's wait status once all of its output is written; or -1, also
 * if the stream ends early. It takes this process's stdin, stdout and signals for good. So start
 * the boundary's runtime first, in a session of its own and with none of the three standard
 * streams.
 */
int mux_launch(int from, int to, const struct exec_spec *request);

/* Ends this process as that wait status says. The container then kills the runtime. */
__attribute__((noreturn)) void mux_exit_like(int status);

/*
 * The inner side, for process 1 in its final root, with /proc, /dev/null and /dev/ptmx in place.
 * When the command has ended it kills all other processes, calls `settle` (which may be NULL) to
 * write out what is cached, and reports. Returns 0 when the outer side has gone; -1 on an error,
 * which it has told the outer side if it could.
 */
int mux_serve(int from, int to, void (*settle)(void));
