/* The policy's approver: a program outside the box that is given one request at a time. */
#pragma once

#include "box/mount_plan.h"
#include "lib/os/poller.h"
#include "supervisor/approvals/approvals.h"

struct approver {
    struct approvals *approvals;
    const struct secret_source *command;
    unsigned number; /* of the request that it has; 0 for none, and then the rest is unset */
    pid_t pid;
    int pidfd, output;
};

/* Fails if it cannot be run, or if the box could change it. */
int approver_check(const struct secret_source *command, const struct mount_plan *mounts);

/* Runs it for the oldest request, and stops it if it has any other. */
int approver_follow(struct approver *approver);
void approver_watch(struct approver *approver, struct poller *poller);

void approver_stop(struct approver *approver);
