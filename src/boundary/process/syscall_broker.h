/*
 * The process boundary: Landlock and seccomp, with no namespace.
 *
 * Landlock confines the box's files. For what it does not govern, the box's calls wait for the
 * syscall broker, in the supervisor. A call whose arguments are all numbers is checked and then
 * allowed to continue. One that points at memory, or names a descriptor, could be changed after the
 * check; so it never continues, and the syscall broker makes the call itself, with its own copy of
 * the arguments.
 */
#pragma once

#include "boundary/boundary.h"
#include "boundary/container/container.h"
#include "lib/os/process_memory.h"
#include "lib/os/seccomp_listener.h"

#define PROXY_ADDRESS                                                          \
    "127.0.0.53" /* no more than a name for the gateway: nothing listens there \
                  */

enum { PROXY_PORT = 3128 };

struct syscall_broker {
    char *folder;    /* in the run's folder: the box's home, temporary files and motte's files */
    char *directory; /* where the command starts */
    struct landlock rules;
    int pins[16]; /* a file in /proc that nobody has open may get a new inode, and lose its rule */
    size_t pin_count;
    struct strv writable; /* real paths */
    struct strv own;      /* those of them in which no host process has sockets */
    struct strv sockets;  /* the host's that the policy names */
    const struct rules *allow;
    const char *run_id;
    struct in_addr loopback; /* what the box's servers listen on */
    pid_t init;
};

/* As on_syscall and release in struct boundary. */
struct syscall_outcome syscall_broker_serve(void *broker, int listener, const struct syscall *call);
void syscall_broker_free(void *data);

/* For the broker's other files. Each returns the call's result, or minus an errno. */
struct brokered_call {
    const struct syscall_broker *broker;
    int listener;
    const struct syscall *call;
    struct process_memory memory;
    struct syscall_outcome *outcome;
};

enum { SYSCALL_CONTINUE = INT32_MAX };

int change_attribute(struct brokered_call *brokered);
int check_socket(struct brokered_call *brokered);
int bind_socket(struct brokered_call *brokered);
int connect_socket(struct brokered_call *brokered);
int open_pty_peer(struct brokered_call *brokered);

/* What the caller means by a descriptor and a path, opened with O_PATH; or -1 with errno. */
int brokered_open(const struct brokered_call *brokered, int dir, const char *path, bool follow);

/* The real path of what is open, as a new string. */
char *path_of_fd(int fd);
