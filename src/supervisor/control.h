/* The supervisor's side of state/control.h: the sockets on which other processes reach a run. */
#pragma once

#include "supervisor/actions.h"
#include "supervisor/approvals/approvals.h"
#include "supervisor/daemon/late_server.h"

/* A caller has the role of the socket that it connected to. */
enum role { ROLE_OWNER, ROLE_CLIENT, ROLE_COUNT };

struct control {
    const struct run *run;
    struct box *box;
    struct approvals *approvals;
    struct actions *actions;
    int sockets[ROLE_COUNT]; /* -1 where there is none */
    struct late_server late_server;
    json_t *revoked; /* as in struct pause */
};

int control_open(struct control *control);

/* A long-lived box has clients from its start, and any other run once its owner asks. */
int control_open_for_clients(struct control *control);

void control_watch(struct control *control, struct poller *poller);
void control_close(struct control *control);
