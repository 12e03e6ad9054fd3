/*
 * The one way to start a process. Unless its spec says otherwise, a child has no descriptor and is
 * killed when its parent ends. The caller reaps it.
 */
#pragma once

#include <stdbool.h>
#include <unistd.h>

struct fd_list {
    const int *items;
    size_t count;
};

#define FDS(...) \
    ((struct fd_list){(const int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__}) / sizeof(int)})
#define FDS_STANDARD FDS(STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO)
#define FDS_NULL FDS(SPAWN_NULL, SPAWN_NULL, SPAWN_NULL)

/* In `fds`: /dev/null, and the pipe that spawn_capture reads. They are far from a failure's -1. */
enum { SPAWN_NULL = -1000, SPAWN_CAPTURED };

struct spawn {
    /* Either a program, */
    char *const *argv;
    char *const *env;    /* NULL for this process's own */
    const char *program; /* NULL for argv[0] */
    bool searches_path;
    bool no_wait; /* for the exec: a failure goes to its stderr, and it exits with 126 or 127 */

    /* or a function, in a copy of this process. It returns an exit status, or -1 for 125. */
    int (*function)(void *context);
    const char *name; /* in `ps` */
    unsigned long clone_flags;
    bool shares_memory; /* instead of a copy; this process stands still until its exec or exit */

    /* Runs in the child's own memory, while that still has the parent's descriptors. */
    int (*prepare)(void *context);
    void *context;

    struct fd_list fds;  /* become 0, 1, 2...; past 2, a function's are close-on-exec */
    struct fd_list keep; /* stay as they are, and must lie above those; -1 is passed over */
    bool keeps_all;

    const char *dir;
    enum { GROUP_INHERITED, GROUP_NEW, GROUP_NEW_SESSION } group;
    enum {
        SIGNALS_INHERITED,
        SIGNALS_BLOCKED,
        SIGNALS_UNBLOCKED,
        SIGNALS_RESET, /* unblocked, and none is ignored */
    } signals;
    bool outlives_parent;
    int death_signal; /* 0 for SIGKILL */
    unsigned seconds; /* after which it gets SIGALRM */
};

/*
 * Returns the pid, or -1 with an error and errno. `pidfd` may be NULL. It waits for a program's
 * exec, and so reports any failure up to there. It does not wait for a function in a copy.
 */
pid_t spawn(const struct spawn *spec, int *pidfd);

/* These three wait for the end, and return the exit status as a shell has it, or -1. */
int spawn_wait(pid_t pid);
int spawn_run(const struct spawn *spec);
/* Reads into a new NUL-ended buffer. Past `limit` it kills the child and fails with EFBIG. */
int spawn_capture(const struct spawn *spec, size_t limit, char **output, size_t *length);

/* Waits for a function. Its error, or the signal that ended it, becomes this process's error. */
int spawn_call(const struct spawn *spec);

/* Sends the signal and reaps. A `pid` of 0 or less is no process. */
void spawn_kill(pid_t pid, int signal_number);
