/*
 * The seccomp filters. They are compiled from lib/os/syscalls.c when motte is built, so a run
 * pays only for loading them. Filters stack: the strictest answer wins.
 */
#pragma once

#include <linux/filter.h>
#include <stdint.h>

enum filter {
    FILTER_BOX,         /* the allowlist of everything in a box */
    FILTER_NESTING,     /* the same with namespaces and mounts, for a boundary's runtime */
    FILTER_NESTED,      /* the same with the newer calls for mounts, for `nested: true` */
    FILTER_SUDO_SERVER, /* a box's, but a user namespace and no other can be made */
    FILTER_ONE_OWNER,   /* a change of user or of a file's owner does nothing, and succeeds */
    FILTER_NO_NESTING,  /* no user namespace can be made */
    FILTER_NO_USER_NAMESPACES, /* the same, but mounts and other namespaces are left alone */
    FILTER_NO_EXEC,            /* no program can be started */
    FILTER_READER,          /* no sockets, debugging, new processes or changes to file attributes */
    FILTER_WRITER,          /* a reader's, but with the modes and times of files */
    FILTER_COLLECTOR,       /* a writer's, but with new processes */
    FILTER_UNPACKER,        /* a reader's, but with the attributes of an open file */
    FILTER_LAYER_COPIER,    /* a writer's, but with owners and extended attributes */
    FILTER_LAYER_CHECKER,   /* a reader's, but with modes and the removal of attributes */
    FILTER_GATEWAY,         /* IP sockets, reading files and threads; no program can be started */
    FILTER_DATA,            /* the gateway's, with Unix sockets and forks */
    FILTER_CLIENT,          /* only the descriptors that it has or is sent, and memory */
    FILTER_LISTENER,        /* a client's, and it may accept on a listener that it has */
    FILTER_STDIO_CLIENT,    /* a client's, with timers, and it may suspend itself */
    FILTER_NO_UNIX_SOCKETS, /* none can be made */
    FILTER_NO_SOCKETS,      /* of any family */
    FILTER_NO_SETID,        /* no set-user-ID or set-group-ID bit can be given to a file */
    FILTER_FIXED_CORES,     /* the choice of cores cannot be changed */
    FILTER_WATCH_EXEC,      /* notifies a listener of each exec */
    FILTER_WATCH_RENAMING,  /* the same, and of each rename */
    FILTER_WATCH_CONNECTING, /* of each exec and each connect */
    FILTER_WATCH_ALL,
    FILTER_WATCH_PROCESS, /* of each exec, and of what only namespaces would otherwise contain */
    FILTER_COUNT
};

extern const struct sock_fprog filter_programs[FILTER_COUNT];

/* Empties all three sets. Sets errno, and no message. */
int capabilities_clear(void);
int capabilities_keep(uint32_t mask); /* the same, but for those of `mask` that it has */
int capabilities_drop(void); /* empties them for good: not even an exec by user 0 gives any */

/* Both need no_new_privs. The second returns the listener. */
int filter_load(enum filter filter);
int filter_load_watched(enum filter filter);
