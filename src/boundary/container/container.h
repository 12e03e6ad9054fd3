/* The container boundary: namespaces, a root of its own, no privilege, Landlock and seccomp. */
#pragma once

#include "box/identity.h"
#include "box/limits/limit_set.h"
#include "box/listeners.h"
#include "box/mount_plan.h"
#include "box/streams.h"
#include "lib/proto/init.h"
#include "lib/tty/terminal.h"
#include "workspace/workspace.h"

struct container_spec {
    const struct identity *identity;
    struct mount_plan *mounts;
    const struct workspace *workspace;
    const struct limit_set *limits;
    const struct terminal *terminal;
    const struct streams *streams;
    const char *directory; /* where the command starts */
    bool nests; /* the command is a boundary's runtime, which makes namespaces and mounts of its own
                 */
    bool serves_sudo; /* the box has root, and no runtime that would serve it */
    bool is_nested;   /* the user's own command may make namespaces (nesting.h) */
};

struct container {
    pid_t pid;
    int pidfd, channel;
    int users;      /* its user namespace, until it has a network */
    int mounts;     /* its mount namespace, so that container_stop need not wait for that to go */
    int handles[4]; /* enum guest_handle */
};

#define CONTAINER_CLOSED   \
    {                      \
        0, -1, -1, -1, -1, \
        {                  \
            -1, -1, -1, -1 \
        }                  \
    }

/* Starts the box's init, which builds the box while the caller goes on. */
int container_start(struct container *container, const struct container_spec *spec);

/* Next: makes its network namespace, and opens the listeners there. */
int container_add_network(struct container *container, struct listeners *listeners);

/* Waits until the box is built, and fills in the handles. Nothing has run yet. */
int container_await(struct container *container);

/* Starts the command. */
int container_exec(const struct container *container, struct guest_start start, char *const argv[],
                   char *const env[]);

/* Later, with the same arguments: has an exec server started beside that command. */
int container_start_exec_server(const struct container *container, struct guest_start start,
                                char *const argv[], char *const env[], int transport);

/* Kills what is left, and waits until all of it has gone. `used` may be NULL. */
void container_stop(struct container *container, struct rusage *used);
void container_close(struct container *container);

/* The layers of this boundary, for the record. */
json_t *container_describe(void);
