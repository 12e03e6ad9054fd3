/* motte-gvisor as gVisor's first process, which serves the mux. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* gVisor's first process. */
int inside_main(uid_t uid, gid_t gid, bool has_root);
