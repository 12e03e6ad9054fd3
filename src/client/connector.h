/*
 * A client that parses untrusted input is confined: it can open no file and make no socket. It gets
 * its descriptors from a connector, an unconfined process that reads nothing but the requests
 * below. The connector serves only that client's own runs, and never connects it to a run's control
 * socket, on which it could grant itself access or approve its own requests.
 *
 * A request is a message (lib/os/channel.h) whose text is a run's id and then an argument. Each has
 * one reply, whose type is 0 or an errno, and whose text is then the error. The client waits for
 * it.
 */
#pragma once

#include "client/client.h"
#include "lib/os/channel.h"

enum connector_request {
    CONNECTOR_CALLS = 1,  /* a connection into the box */
    CONNECTOR_SUPERVISOR, /* one to the supervisor's socket for clients, to record or to ask */
    CONNECTOR_ARRIVING,   /* a new file in arriving/, named by the argument; text: the run's key */
    CONNECTOR_END,        /* a struct box_end: `extra`, `value` and `text` */
    CONNECTOR_CUSTOM,     /* this and all later types are a frontend's own */
};

/* The confined side. `reply` may be NULL. The second returns the descriptor that came with it. */
int connector_ask(const struct client *client, int type, int value, const char *argument,
                  struct message *reply);
int connector_open(const struct client *client, int type, const char *argument,
                   struct message *reply);

struct connector {
    int channel;
    /* It serves either this client's run, */
    struct client *client;
    /* or the runs of all boxes whose names have this prefix; and then it never waits for an end. */
    const struct state *state;
    const char *box_prefix;
    /*
     * Handles a custom request about an allowed run, and may set a descriptor to send. The text of
     * `request` is only the argument.
     */
    int (*on_custom)(void *context, const struct run *run, const struct message *request, int *fd);
    void *context;
};

enum connector_result {
    CONNECTOR_CLOSED,  /* the client has gone */
    CONNECTOR_HANDLED, /* a custom request has been answered */
    CONNECTOR_STOPPED, /* `stop` is readable, or the time is up */
};

/* Serves requests until one of those happens. `stop` and `timeout_ms` may be -1. */
enum connector_result connector_serve(const struct connector *connector, int stop, int timeout_ms);
