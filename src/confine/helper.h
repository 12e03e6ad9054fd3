/*
 * Programs of the host, such as git and diff, run on bytes that a box or a stranger wrote.
 * A helper can read what the user can and print. It cannot change a file or open a socket.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

struct helper_spec {
    const char *const *argv; /* argv[0] is looked up in the system's folders, never in PATH */
    const char *const *env;  /* NAME=VALUE, NULL-ended: all that it gets; or NULL */
    const char *dir;         /* its working directory, or NULL for / */
    const void *input;       /* its stdin */
    size_t input_length;
};

struct helper {
    pid_t pid;
    int output; /* a pipe from its stdout; its stderr is dropped */
};

/* errno is ENOENT if the program is not installed. */
int helper_start(const struct helper_spec *spec, struct helper *helper);

/*
 * Reads up to `limit` bytes of output into a new NUL-ended buffer, and waits. With `output` NULL it
 * only closes the pipe and waits. Returns the helper's exit status, or -1.
 */
int helper_finish(struct helper *helper, size_t limit, char **output, size_t *length);

/* The path of a program in the system's folders, or NULL. */
char *system_program(const char *name);

/* The real paths of the dynamic loader and of the C library's folder, as motte has them; or NULL.
 */
char *system_loader(void);
char *system_libraries(void);

/* One of motte's own, beside it in the build tree or in libexec; or NULL with an error. */
char *own_program(const char *name);

enum { HELPER_CHANNEL = 3 };

/* Starts one of those with nothing but a channel (base/channel.h). It is to confine itself. */
int own_program_start(const char *name, pid_t *pid, int *channel);
