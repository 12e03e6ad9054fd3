/* What the plan puts in the container for the launcher. The workload can read all of it too. */
#pragma once

#define GVISOR_PATH "/.motte/gvisor"
#define RUNSC_PATH GVISOR_PATH "/runsc"
#define RUNSC_PARTS "gvisor-bin" /* a folder next to it */
#define BUNDLE_PATH GVISOR_PATH "/config.json"
#define TRACE_PATH GVISOR_PATH "/trace.json"
#define COMPAT_PATH GVISOR_PATH "/compat.so"

/* /etc/ld.so.preload links here, where the first process can write if compat.so is needed. */
#define PRELOAD_PATH "/dev/.preload"

/* Empty, but in the runtime's own mount namespace. There it has the state and the root to serve. */
#define PRIVATE_PATH GVISOR_PATH "/private"
#define SERVED_PATH PRIVATE_PATH "/root"

/* Its arguments are PROCESSES FILE_SIZE ROOT_IS_SHARED PLATFORM COMMAND... */
#define LAUNCHER_PATH GVISOR_PATH "/launcher"
#define SYSTRAP "systrap" /* the PLATFORM of all but old versions, which have "ptrace" */

#define EXECS_SOCKET "motte-execs" /* abstract */

#define INSIDE_OPTION                                                          \
    "--inside" /* UID GID HAS_ROOT: the same program is gVisor's first process \
                */
