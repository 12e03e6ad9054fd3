/* The roles of motte-guest, among which main.c chooses. Each returns an exit status. */
#pragma once

/* Only for process 1 of a container. */
__attribute__((noreturn)) void guest_main(void);

/* See lib/proto/lfs.h. */
int lfs_filter_main(void);
int lfs_hook_main(int argc, char **argv);
