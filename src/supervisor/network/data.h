/*
 * The supervisor's side of a box's data broker. It has one of the box's listeners, and like the
 * gateway it starts when the box first connects there. The supervisor records its events.
 */
#pragma once

#include "box/listeners.h"
#include "lib/os/poller.h"
#include "supervisor/box_host.h"
#include "supervisor/events.h"

struct data_broker {
    struct events *events;
    const struct box_host *host;

    int listener; /* until the broker has it */
    int channel;  /* -1 but while the broker runs */
    pid_t pid;
    bool has_started;
    uint64_t queries, query_bytes, omitted;
    char *problem; /* the first that only the user can fix, or NULL */
};

#define DATA_BROKER_CLOSED .listener = -1, .channel = -1

/* Adds its listener to a plan. Once the box has sent them, the second takes that one out. */
int data_plan(struct listeners *listeners);
void data_stand_by(struct data_broker *broker, struct listeners *listeners);

void data_watch(struct data_broker *broker, struct poller *poller);

/* For a box with no network of its own: recognising the broker's connections, and passing them. */
bool data_is_at(const union socket_address *place);
int data_take_connection(struct data_broker *broker, int client);

/* Once the box has gone: records the queries that were under way. */
int data_finish(struct data_broker *broker);
void data_close(struct data_broker *broker);
