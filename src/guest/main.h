/* The roles of motte-guest, among which main.c chooses. Each returns an exit status. */
#pragma once

#include <stdbool.h>

/* Only for process 1 of a container. */
__attribute__((noreturn)) void guest_main(bool serves_sudo);

/* See lib/proto/lfs.h. */
int lfs_filter_main(void);
int lfs_hook_main(int argc, char **argv);
