/*
 * Carries the calls of clients to an exec server (lib/proto/exec_server.h), without looking into
 * them. Of what the box sends it reads only the heads of frames.
 */
#pragma once

#include "lib/mux/streams.h"

struct call_relay {
    struct mux mux;
    bool has_server; /* it has said that it is ready */
    bool was_called;
    const char *refusal; /* what each new call is told, or NULL if it is passed on */
};

/* For each turn of a loop. `listener` is the run's RUN_CALLS, or -1. */
void call_relay_watch(struct call_relay *relay, int listener, struct poller *poller);

/* Whether no call is running or waiting. */
bool call_relay_is_idle(const struct call_relay *relay, int listener);

/* After that turn. It fails if the exec server could not start, or has broken the protocol. */
int call_relay_receive(struct call_relay *relay);
