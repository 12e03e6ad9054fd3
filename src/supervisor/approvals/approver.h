/* The policy's approver: a program outside the box that is given one request at a time. */
#pragma once

#include "supervisor/approvals/approvals.h"

struct approver {
    unsigned number; /* of the request that it has; 0 for none */
    pid_t pid;
    int pidfd, output;
};

#define APPROVER_CLOSED           \
    {                             \
        .pidfd = -1, .output = -1 \
    }

/* Has it work on the oldest request, and on no other. */
int approver_follow(struct session *session);

/* When its pidfd is readable. */
int approver_hear(struct session *session);
void approver_stop(struct approver *approver);
