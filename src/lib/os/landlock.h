/* Landlock: a list of the files that a process may use, which it then binds itself to for good. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    LANDLOCK_ABI_LEAST = 2,   /* before it, no file could move between folders */
    LANDLOCK_ABI_SOCKETS = 9, /* from it on, a socket that the host listens on can be refused */
};

enum landlock_right {
    LANDLOCK_READ = 1 << 0, /* and list */
    LANDLOCK_WRITE = 1 << 1,
    LANDLOCK_DEVICE = 1 << 2,
    LANDLOCK_CONNECT = 1 << 3,
    LANDLOCK_EXECUTE = 1 << 4,
    LANDLOCK_LIST = 1 << 5,     /* and read no file */
    LANDLOCK_WHITEOUT = 1 << 6, /* make the one character device that needs no capability */
};

struct landlock {
    int fd;
    uint64_t handled;
};

/* The kernel's Landlock version, or -1 with an error if it has none that will do. */
int landlock_abi(void);

/* Starts a list that denies all that this kernel can deny. */
int landlock_begin(struct landlock *rules);

/*
 * Allows `rights` on the file `fd`, or beneath the folder `fd`. A right that this kernel cannot
 * deny needs no rule, and is passed over. Sets errno, and no message.
 */
int landlock_allow(const struct landlock *rules, int fd, unsigned rights);

/* Binds this process and its children, with no_new_privs, and closes the list. */
int landlock_enforce(struct landlock *rules);
