/* A box that motte runs for its own work, such as a pull. It is a run like any other, with a
 * record. */
#pragma once

#include "supervisor/supervisor.h"

/* `sandbox` is that section of a policy file, with absolute paths. */
int internal_policy(const json_t *sandbox, struct policy *policy);

struct internal_box {
    const struct state *state;
    const struct policy *policy;
    char *const *argv;
    int output, errors; /* become its stdout and stderr; its stdin is empty */

    /* The rest are optional. */
    const char *workspace, *directory; /* as in struct run_request */
    bool emulate;
    const struct withheld_secrets *withheld;
    bool is_quiet; /* motte's own messages, such as denials, are left out of `errors` */
    int (*add_mounts)(void *context, struct mount_plan *mounts); /* runs in another process */
    void (*show_progress)(void *context);                        /* ten times a second */
    void *context;
};

struct internal_result {
    char run_id[RUN_ID_SIZE];
    int status;        /* of the command */
    char denied[1024]; /* the first few hosts that the network rules refused, or "" */
    char failure[sizeof((struct outcome *)0)->failure];
};

/* Waits until the box has ended. Fails only if motte did. */
int internal_box_run(const struct internal_box *box, struct internal_result *result);
