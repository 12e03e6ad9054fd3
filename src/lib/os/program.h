/*
 * Programs of the host, such as git, run on bytes that a box or another untrusted party wrote. A
 * helper can read what the user can, print, and write in the folders that it is given. It cannot
 * open a socket.
 */
#pragma once

#include "lib/os/confine.h"

#include <stddef.h>
#include <sys/types.h>

struct helper_spec {
    char *const *argv; /* the first is the program's absolute path */
    char *const *env;  /* NAME=VALUE, NULL-ended: all that it gets */
    const char *dir;   /* its working directory, or NULL for / */
    int input;         /* its stdin */
    int output;        /* its stdout, or 0 for a pipe */
    int held;          /* a lock that it keeps open; with none, 0, it ends when its parent does */
    /*
     * Either may be NULL. For root it works as the owner of the first, so that its files are
     * theirs.
     */
    const char *writable[2];
    enum profile profile;
    unsigned seconds; /* after which it is ended */
};

struct helper {
    pid_t pid;
    int output; /* the pipe from its stdout, or -1 */
    int errors; /* a file in memory with its stderr, for the caller to close */
};

int helper_start(const struct helper_spec *spec, struct helper *helper);

/*
 * Reads up to `limit` bytes of output into a new NUL-ended buffer, and waits. With `output` NULL it
 * only closes the pipe and waits. Returns the helper's exit status, or -1.
 */
int helper_finish(struct helper *helper, size_t limit, char **output, size_t *length);

/* The path of a program in the system's folders, or NULL. */
char *system_program(const char *name);

/* The real paths of the system's dynamic loader and of its C library's folder; or NULL. */
char *system_loader(void);
char *system_libraries(void);

/* One of motte's own, beside it in the build tree or in libexec; or NULL with an error. */
char *own_program(const char *name);

enum { HELPER_CHANNEL = 3 };

/* Starts one of those with nothing but a channel (lib/os/channel.h). It is to confine itself. */
int own_program_start(const char *name, pid_t *pid, int *channel);
