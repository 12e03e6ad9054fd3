/* The parts of motte-microvm-init, which is process 1 of the guest. */
#pragma once

#include "lib/proto/microvm.h"

#include <stdbool.h>
#include <sys/types.h>

#define NEW_ROOT "/new"
#define VIEW "/view"

/* Before the snapshot. */
int boot_drivers(void);
int boot_port(int number);
int network_prepare(void);
int disk_prepare(void);
int root_prepare(void);
int limits_prepare(void); /* puts process 1 under them */

/* `init` is a channel on which the seccomp listener will come, and the configuration is to go. */
__attribute__((noreturn)) void agent_main(int port, int mux, int init);

/* Sends the pending error if `result` is -1, and else that all is well. Returns it. */
int agent_send_status(int port, int result);

/* By the guest agent, after the restore. */
int boot_finish(bool is_contained); /* loads the last modules that can ever be loaded */
int limits_set(const struct agent_config *config);
int disk_limit(uint64_t bytes);                               /* 0 for none */
int disk_mount_folder(const char *place, mode_t mode);        /* sets only errno */
int disk_mount_overlay(const char *lower, const char *place); /* the same */
int disk_mount_again(void);         /* for a disk that is not the empty one of the snapshot */
void limits_freeze(bool is_frozen); /* all that is under them */
int root_apply_step(const struct agent_config *config, enum root_step step, const char *path,
                    const char *detail);
int root_mount_share(bool fixed, unsigned long flags); /* sets only errno */
void root_renew(const char *path);                     /* once it has been entered */
int root_enter(const struct agent_config *config);
int forward_step(enum root_step step, const char *port, const char *detail);
/* In a box with root, process 1 has no capability, and can kill only what user 0 runs. */
void forwards_stay_root(void);
/* Serves the steps since its last call, in a new process. */
int forwards_start(void);

/* Only in a guest that `is_contained`. The view mounts the fixed share at VIEW, by way of FUSE. */
int view_start(void);
int view_detach(void); /* from the share: whoever uses the view then waits */
int view_attach(bool is_other_run);

/* By process 1, in place of the mux's server. `agent` is its channel to the guest agent. */
void sessions_serve(int mux, int agent, void (*before_report)(void));

/* By the guest agent, while process 1 is frozen. It ends with `marker` on the mux's port. */
int session_replace(int init, int mux, const uint8_t marker[MARKER_BYTES]);

/* By process 1, when all others have gone: tells the host which limits were hit. */
void limits_report(int port);
bool disk_is_full(void);
void disk_flush(void);

/* Process 1 must not keep the disk busy until the guest agent has mounted it for good. */
void disk_release(void);
int disk_send(int init);
int disk_receive(int agent);
