/*
 * The supervisor's side of the gateway. Until the box first tries the network, the supervisor only
 * holds its listeners. Then it starts the gateway, gives it those, and records what it reports.
 */
#pragma once

#include "box/listeners.h"
#include "lib/os/channel.h"
#include "lib/proto/gateway_counters.h"
#include "policy/policy.h"
#include "record/denials.h"
#include "supervisor/data.h"
#include "supervisor/publish.h"

#include <poll.h>

struct departure;
struct session;

struct gateway {
    struct listeners listeners;
    struct publisher publisher;
    struct data_broker data;
    int knock;   /* readable once the box has tried a listener; -1 after that */
    int channel; /* -1 but while the gateway runs */
    pid_t pid;
    bool awaits_sockets; /* of the guest's, for a visitor */
    bool hit_upload;
    bool is_done;            /* with the last order */
    struct in6_addr made_up; /* what that order asked for */
    struct denials denials;
    bool has_finished; /* in order */
    int tally;         /* the run's struct run_tally, or -1 until there is a need */
};

#define GATEWAY_CLOSED                                                                         \
    {                                                                                          \
        .publisher = PUBLISHER_CLOSED, .data = DATA_BROKER_CLOSED, .knock = -1, .channel = -1, \
        .tally = -1                                                                            \
    }

enum { GATEWAY_WAITS = 3 };

/* {value, by, soft}, as for the other limits. */
json_t *gateway_upload_bound(const struct policy *policy);

/* Refuses early what would fail at the first connection. */
int gateway_check(const struct policy *policy);
int gateway_plan(struct session *session);

int gateway_open_tally(struct gateway *gateway);
struct run_totals gateway_tally(const struct gateway *gateway);
void gateway_add_totals(const struct gateway *gateway, json_t *resources);

/* Once the box has sent its listeners. */
int gateway_stand_by(struct session *session);

void gateway_waits(const struct gateway *gateway, struct pollfd waits[GATEWAY_WAITS]);
int gateway_serve(struct session *session, const struct pollfd waits[GATEWAY_WAITS]);

/* Takes a connection of a box that has no listeners. */
int gateway_send_client(struct session *session, const struct departure *departure);

/* Takes the sockets that the guest has made for a visitor. */
int gateway_admit(struct session *session, const int sockets[]);

/*
 * The first starts the gateway if it has not been. The second also gives an order, and serves the
 * gateway until that is done. Neither fails if the gateway is lost, which leaves `channel` at -1.
 */
int gateway_wake(struct session *session);
int gateway_order(struct session *session, const struct message *message, int fd);

void gateway_answer(const struct gateway *gateway, uint64_t ticket, enum reason answer);

/* Records all that the box has tried so far: what its own kernel refuses is seen only later. */
int gateway_catch_up(struct session *session);

/* Once the box has gone: records the rest of what it tried. */
int gateway_finish(struct session *session);
void gateway_close(struct gateway *gateway);
