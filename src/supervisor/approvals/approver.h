/* The policy's approver: a program outside the box, which is run once for each waiting request. */
#pragma once

#include "box/mount_plan.h"
#include "lib/os/poller.h"
#include "supervisor/approvals/approvals.h"

struct approver {
    struct approvals *approvals;
    const struct secret_source *command;
    struct approver_process {
        unsigned number; /* of its request; 0 for none, and then the rest is unset */
        struct approvals *approvals;
        pid_t pid;
        int pidfd, output;
    } processes[PENDING_MAX];
};

/* Fails if it cannot be run, or if the box could change it. */
int approver_check(const struct secret_source *command, const struct mount_plan *mounts);

/* Starts it for each new request, and stops it for each that no longer waits. */
int approver_follow(struct approver *approver);
void approver_watch(struct approver *approver, struct poller *poller);

void approver_stop(struct approver *approver);
