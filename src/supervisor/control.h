/* The supervisor's side of state/control.h: the sockets on which other processes reach a run. */
#pragma once

#include "supervisor/actions.h"
#include "supervisor/approvals/approvals.h"
#include "supervisor/box.h"

/* A caller has the role of the socket that it connected to. */
enum role { ROLE_OWNER, ROLE_CLIENT, ROLE_COUNT };

struct control {
    const struct run *run;
    struct box *box;
    struct approvals *approvals;
    struct actions *actions;
    int sockets[ROLE_COUNT]; /* -1 where there is none */
};

/* Only a long-lived box has clients. */
int control_open(struct control *control, bool has_clients);
void control_watch(struct control *control, struct poller *poller);
void control_close(struct control *control);
