/*
 * The seccomp listener. A process of the box waits at each exec, in a copied workspace at each
 * rename, and unless `egress` is deny at each connect, until it is told to go on. It always is: its
 * memory can change after it was read, so what is seen here is an observation, and never grounds
 * for a decision.
 */
#pragma once

#include "lib/base/strv.h"
#include "lib/net/address.h"

#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/types.h>

enum syscall_kind { SYSCALL_OTHER, SYSCALL_EXEC, SYSCALL_RENAME, SYSCALL_CONNECT };

struct syscall {
    enum syscall_kind kind; /* also SYSCALL_OTHER for an exec of a file that does not exist */
    uint64_t id;
    pid_t thread;
    struct seccomp_data data;
    /* exec */
    pid_t pid; /* as the box knows it */
    pid_t host_parent;
    char *path;
    struct strv argv;
    bool truncated, unreadable;
    /* rename: the folders that are to move, as real paths in the box */
    struct strv folders;
    /* connect, over IP */
    union socket_address place;
};

#define AUTO_SYSCALL SCOPED(syscall_free)

/* Takes over the listener. */
void seccomp_listener_begin(int listener);

/*
 * Reads the next call. `root` is the box's, and if that `is_nested`, a process may have another.
 * Returns false if its process has gone meanwhile.
 */
bool seccomp_listener_next(int listener, int root, bool is_nested, struct syscall *call);
bool syscall_is_exec(const struct syscall *call); /* even of a file that does not exist */
void seccomp_listener_allow(int listener, uint64_t id);

void syscall_free(struct syscall *call);
