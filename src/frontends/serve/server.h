/*
 * motte-serve offers E2B's API. It is seven processes:
 *
 * The frontend accepts connections (peer.h), finds each request's route (routes.h), and keeps the
 * boxes (sandbox.h) and the calls into them (sandbox_call.h), in one thread. It parses what clients
 * and boxes send, and so it is confined.
 *
 * The launcher runs `motte start` and the like for the frontend (launcher.h).
 *
 * The box store has the folders of the server's boxes and snapshots (box_store.h).
 *
 * The connector connects the frontend to those boxes, and to no others (client/connector.h). The
 * frontend waits for its replies, so it is not the launcher, which may be slow.
 *
 * The template store keeps the templates that clients build (builds/store.h).
 *
 * The retention process removes old records (retention.h).
 *
 * With a shared store, the launcher also starts a worker for each job there (shared/worker.h).
 *
 * The reloader reads the configuration again (reload.h).
 */
#pragma once

#include "box/identity.h"
#include "box/limits/capacity.h"
#include "client/connector.h"
#include "frontends/serve/config.h"
#include "frontends/serve/helpers.h"
#include "frontends/serve/registration.h"

/* Requests to the connector. */
enum {
    SERVER_MARK_RUN = CONNECTOR_CUSTOM, /* for retention_mark. argument: the tenant's name */
    SERVER_OPEN_RECORD,                 /* to read */
};

struct server {
    struct server_config config;
    struct state state;       /* closed in the frontend */
    struct identity identity; /* of a box */
    const char *motte;        /* the program */
    char **flags;             /* names and values in turn */
    int connector, box_store; /* the frontend's channels to them */
    struct configured_helpers helpers;
    /* The helpers serve only boxes and snapshots whose names begin with this. */
    char box_prefix[BOX_PREFIX_LENGTH + 1];
    char id_prefix[ID_PREFIX_DIGITS + 1]; /* of every id, if the server has a name; or else empty */
    char *domain, *domain_host; /* of the names of ports: as clients get it, and without a port */
    struct capacity machine;
    uint64_t disk_bytes;
    size_t peers_max, calls_max;
    size_t buffered_max; /* for all buffers together; past it, nothing new is taken on */
    enum { DRAIN_NOT_BEGUN, DRAIN_WAITING, DRAIN_SAVING } drain;
    bool is_on_loopback, is_stopping, has_reloaded;
    enum {
        LEAVES_NOTHING,
        LEAVES_FILES, /* of snapshots, and of boxes that are paused or would pause */
        LEAVES_ALL,
    } leaves; /* when it stops */
    struct {
        size_t running, paused;
    } left;
};

extern struct server server;
