/*
 * The seccomp listener. A process of the box waits at each exec, in a copied workspace at each
 * rename, and under `egress: ask` at each connect, until it is told to go on. It always is: its
 * memory can change after it was read, so what is seen here is an observation, and never grounds
 * for a decision.
 */
#pragma once

#include "lib/base/strv.h"
#include "lib/net/address.h"

#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/types.h>

enum call_kind { CALL_OTHER, CALL_EXEC, CALL_RENAME, CALL_CONNECT };

struct call {
    enum call_kind kind; /* also CALL_OTHER for an exec of a file that does not exist */
    uint64_t id;
    pid_t thread;
    struct seccomp_data data;
    /* exec */
    pid_t pid; /* as the box knows it */
    char *path;
    struct strv argv;
    bool truncated, unreadable;
    /* rename: the folders that are to move, as real paths in the box */
    struct strv folders;
    /* connect, over IP */
    union socket_address place;
};

#define AUTO_CALL SCOPED(call_free)

/* Takes over the listener. */
void observe_begin(int listener);

/* Reads the next call; `root` is the box's. Returns false if its process has gone meanwhile. */
bool observe_next(int listener, int root, struct call *call);
bool call_is_exec(const struct call *call); /* even of a file that does not exist */
void observe_allow(int listener, uint64_t id);

void call_free(struct call *call);
