/*
 * The supervisor's side of a box's gateway. Until the box first tries the network, this only holds
 * the listeners in the box's network. Then it starts the gateway, hands those over, and records
 * what the gateway reports.
 *
 * A gateway that fails is stopped, and the box goes on with no network. So unless it says
 * otherwise, a function fails only if the record does.
 */
#pragma once

#include "supervisor/box_host.h"
#include "supervisor/events.h"
#include "supervisor/network/event_queue.h"
#include "supervisor/network/publish.h"
#include "supervisor/plan/plan.h"

struct gateway {
    struct box_plan *plan;
    struct events *events;
    const struct box_host *host;
    const struct container *container;

    struct publisher publisher;
    int first_use; /* readable once the box has tried a listener; -1 after that */
    int channel;   /* -1 but while the gateway runs */
    struct queue_reader queue;
    pid_t pid;
    bool awaits_sockets;     /* from the box's init, for an inbound connection */
    bool is_done;            /* with the last request */
    struct in6_addr address; /* that a GATEWAY_NAME has asked for */
    bool has_finished;       /* of its own accord, at the end */
};

#define GATEWAY_CLOSED .publisher = PUBLISHER_CLOSED, .first_use = -1, .channel = -1

/* Once the box has sent its listeners. Also opens the published ports, and fails if it cannot. */
int gateway_stand_by(struct gateway *gateway);
void gateway_watch(struct gateway *gateway, struct poller *poller);

/* Gives it a connection of a box that has no network of its own. */
int gateway_take_connection(struct gateway *gateway, const struct syscall_outcome *connection);

/* Takes the sockets that the box's init has made for a connection to a published port. */
int gateway_accept_inbound(struct gateway *gateway, const int sockets[]);

/* Unless `egress` is deny, opens a listener where the box is about to connect. It allows nothing.
 */
int gateway_expect(struct gateway *gateway, const union socket_address *place);

/* As the members of struct grant_enforcer. */
int gateway_publish(struct gateway *gateway, struct port_map *map);
bool gateway_find_port(const struct gateway *gateway, struct port_map *named);
int gateway_unpublish(struct gateway *gateway, struct port_map map);
int gateway_open_host(struct gateway *gateway, const char *rule);
int gateway_set_rules(struct gateway *gateway, const json_t *rules); /* NULL for a new narrowing */

/* `answer` has the fields of a GATEWAY_ANSWER. */
void gateway_answer(const struct gateway *gateway, struct message answer);

/* Records all that the box has tried so far: what its own kernel refuses is seen only later. */
int gateway_catch_up(struct gateway *gateway);

/* Once the box has gone: records the rest of what it tried. */
int gateway_finish(struct gateway *gateway);
void gateway_close(struct gateway *gateway);
