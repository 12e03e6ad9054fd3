/* A program that selftest talks to in lines. Each wait has an end, and Ctrl-C cuts it short. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum { LINE_BYTES_MAX = 8192, STILL_RUNNING = -1 };

struct child_spec {
    char *const *argv, *const *env;
    const char *directory;
    int input;          /* its stdin, or 0 for a pipe from here */
    bool lacks_seccomp; /* for it and all that it starts, seccomp(2) fails */
};

/* All zeroes is none. */
struct child {
    pid_t pid;
    int pidfd, input, output, errors;
    int status; /* as a shell has it, or STILL_RUNNING */
    char held[LINE_BYTES_MAX];
    size_t held_length;
};

/*
 * From here on a signal that would end this process waits, so that all can be cleared up first, and
 * orphans become its children.
 */
int children_begin(void);
bool children_interrupted(void);

/* Whether any process that was started from here, at any depth, is left after so long. */
bool children_remain(int timeout_ms);

/* Waits for those, and kills what stays. */
void children_end(int timeout_ms);

/* Lets a signal that has waited take its course. */
void children_release(void);

int child_start(struct child *child, const struct child_spec *spec);

/* The next line as a new string; NULL at the end of its output, or after so long. */
char *child_line(struct child *child, int timeout_ms);

/* Returns its status. */
int child_wait(struct child *child, int timeout_ms);

/* The last line of its stderr, as a new string. */
char *child_last_error(const struct child *child);

void child_signal(const struct child *child, int number);

/* Kills it if it is still running. */
void child_close(struct child *child);

/* Whether `fd` has something to read within so long. */
bool becomes_readable(int fd, int timeout_ms);
