/* The supervisor: one run, from its policy to its result. supervisor.c has the steps in order. */
#pragma once

#include "box/mount_plan.h"
#include "lib/base/error.h"
#include "policy/policy.h"
#include "state/run.h"
#include "supervisor/events.h"
#include "supervisor/secrets/credentials.h"

struct lasting_box;

struct run_request {
    const struct state *state;
    const struct policy *policy;
    const char *workspace; /* a real path */
    const char *directory; /* the user's working directory */
    char *const *argv;
    const struct run *from; /* locked, or NULL */
    bool emulate;
    bool is_internal; /* a pull or a step of a build, which is never a workspace's `last` */
    const struct withheld_secrets *withheld; /* or NULL */
    /* Only of an internal box: adds to the agent's mounts what no policy can name. */
    int (*add_mounts)(void *context, struct mount_plan *mounts);
    void *mounts_context;
    /* Only of a long-lived box. It ends when `lifetime_fd` closes: see lib/proto/daemon.h. */
    const char *name;
    int lifetime_fd;
    const struct lasting_box *lasting; /* NULL if it is attached */
};

/* Leaves `run` open and locked if the command started, also when it returns an error. */
int supervisor_run(const struct run_request *request, struct run *run, struct outcome *outcome);
