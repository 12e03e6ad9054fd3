/*
 * motte-serve offers E2B's API. It is four processes:
 *
 *   the frontend   accepts connections (peer.h), finds each request's route (routes.h), and keeps
 *                  the boxes (sandbox.h) and the calls into them (sandbox_call.h), in one thread.
 *                  It parses what clients and boxes send, and so it is confined.
 *   the launcher   starts `motte start` for the frontend (launcher.h)
 *   the broker     connects the frontend to those boxes, and to no others (client/fd_broker.h).
 *                  The frontend waits for its replies, so it is not the launcher, which may be
 * slow. retention      removes old records (retention.h)
 */
#pragma once

#include "box/identity.h"
#include "client/fd_broker.h"
#include "frontends/serve/config.h"

/* All buffers together. Past it, nothing new is taken on. */
enum { BUFFERED_MAX = 512 << 20 };

/* A request to the broker, for retention_mark. value: the tenant's index */
enum { SERVER_MARK_RUN = FD_BROKER_CUSTOM };

struct server {
    struct server_config config;
    struct state state;              /* closed in the frontend */
    struct identity identity;        /* of a box */
    const char *motte;               /* the program */
    int launcher, broker, retention; /* the frontend's channels to them */
    /* Random. The launcher starts boxes only with such names, and the broker serves only those. */
    char box_prefix[10];
    size_t peers_max, calls_max;
    bool is_on_loopback, is_stopping;
};

extern struct server server;
