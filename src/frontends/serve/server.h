/*
 * motte-serve offers E2B's API. It is five processes:
 *
 * The frontend accepts connections (peer.h), finds each request's route (routes.h), and keeps the
 * boxes (sandbox.h) and the calls into them (sandbox_call.h), in one thread. It parses what clients
 * and boxes send, and so it is confined.
 *
 * The launcher starts `motte start` for the frontend (launcher.h).
 *
 * The connector connects the frontend to those boxes, and to no others (client/connector.h). The
 * frontend waits for its replies, so it is not the launcher, which may be slow.
 *
 * The template store keeps the templates that clients build (builds/store.h).
 *
 * The retention process removes old records (retention.h).
 */
#pragma once

#include "box/identity.h"
#include "client/connector.h"
#include "frontends/serve/config.h"

/* All buffers together. Past it, nothing new is taken on. */
enum { BUFFERED_MAX = 512 << 20 };

/* Requests to the connector. */
enum {
    SERVER_MARK_RUN = CONNECTOR_CUSTOM, /* for retention_mark. value: the tenant's index */
    SERVER_OPEN_RECORD,                 /* to read */
};

struct server {
    struct server_config config;
    struct state state;                                 /* closed in the frontend */
    struct identity identity;                           /* of a box */
    const char *motte;                                  /* the program */
    int launcher, connector, retention, template_store; /* the frontend's channels to them */
    /*
     * Random. The launcher starts boxes only with such names, and the connector serves only those.
     */
    char box_prefix[10];
    char *domain, *domain_host; /* of the names of ports: as clients get it, and without a port */
    struct {
        uint64_t cores, memory, disk;
    } machine; /* what a box has if its template sets no limit */
    size_t peers_max, calls_max;
    bool is_on_loopback, is_stopping;
};

extern struct server server;
