/*
 * The supervisor's side of a box's ask socket (lib/proto/ask.h). All that motte-ask can do there is
 * to ask, and all that a boundary's launcher can do is to report.
 */
#pragma once

#include "supervisor/box_host.h"
#include "supervisor/events.h"

/* Takes one datagram. A reply that comes later goes to whatever `socket` is then. */
int ask_socket_serve(int *socket, bool has_launcher, struct events *events,
                     const struct box_host *host);

/* As ask_for_access in struct box_host, for a box that has these approvals. */
int ask_socket_request(struct approvals *approvals, const struct ask_message *message,
                       struct waiter waiter);
