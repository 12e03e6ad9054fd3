/*
 * The supervisor's side of the gateway. Until the box first tries the network, the supervisor only
 * holds its doors. Then it starts the gateway, gives it those, and records what it reports.
 */
#pragma once

#include "audit/denials.h"
#include "box/doors.h"
#include "policy/policy.h"
#include "run/publish.h"

#include <poll.h>

struct session;

struct gateway {
    struct doors doors;
    struct publisher publisher;
    int knock;   /* readable once the box has tried a door; -1 after that */
    int channel; /* -1 but while the gateway runs */
    pid_t pid;
    bool awaits_sockets; /* of the guest's, for a visitor */
    bool hit_upload;
    struct denials denials;
    json_t *totals; /* once it has ended in order */
};

#define GATEWAY_CLOSED                                            \
    {                                                             \
        .publisher = PUBLISHER_CLOSED, .knock = -1, .channel = -1 \
    }

enum { GATEWAY_WAITS = 2 };

/* {value, by, soft}, as for the other limits. */
json_t *gateway_upload_bound(const struct policy *policy);

/* Refuses early what would fail at the first connection. */
int gateway_plan(struct session *session);

/* Once the box has sent its doors. */
int gateway_stand_by(struct session *session);

void gateway_waits(const struct gateway *gateway, struct pollfd waits[GATEWAY_WAITS]);
int gateway_serve(struct session *session, const struct pollfd waits[GATEWAY_WAITS]);

/* Takes the sockets that the guest has made for a visitor. */
int gateway_admit(struct session *session, const int sockets[]);

/* Once the box has gone: records the rest of what it tried. */
int gateway_finish(struct session *session);
void gateway_close(struct gateway *gateway);
