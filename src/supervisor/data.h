/*
 * The supervisor's side of the data broker. It has one of the box's listeners, and like the gateway
 * it starts when the box first knocks there. The supervisor writes its events.
 */
#pragma once

#include "box/listeners.h"

#include <poll.h>

struct session;

struct data_broker {
    int listener; /* until the broker has it */
    int channel;  /* -1 but while the broker runs */
    pid_t pid;
    bool has_started;
    uint64_t events, event_bytes, omitted;
    char *trouble; /* the first that only the user can mend, or NULL */
};

#define DATA_BROKER_CLOSED            \
    {                                 \
        .listener = -1, .channel = -1 \
    }

/* Adds its listener to a plan. Once the box has sent them, the second takes that one out. */
int data_plan(struct listeners *listeners);
void data_stand_by(struct data_broker *broker, struct listeners *listeners);

struct pollfd data_wait(const struct data_broker *broker);
int data_serve(struct session *session);

/* For a box that has no listeners: whether a connection is for the broker, and its way there. */
bool data_is_at(const union socket_address *place);
int data_send_client(struct session *session, int client);

/* Once the box has gone: records the queries that were under way. */
int data_finish(struct session *session);
void data_close(struct data_broker *broker);
