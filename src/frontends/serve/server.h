/*
 * motte-serve speaks E2B's API. It is three processes:
 *
 *   the front      takes connections (peer.h), finds each request's route (routes.h), and keeps the
 *                  boxes (sandbox.h) and the calls into them (call.h). One thread, never blocked.
 *                  It reads what clients and boxes send, and so it is confined.
 *   the launcher   starts `motte start` for the front, which cannot start a program (launcher.h)
 *   the retention process    removes old records (retention.h)
 */
#pragma once

#include "box/identity.h"
#include "frontends/serve/config.h"
#include "state/state.h"

/* All buffers together. Past it, nothing new is taken on. */
enum { BUFFERED_MAX = 512 << 20 };

struct server {
    struct server_config config;
    struct state state;
    struct identity identity; /* of a box */
    const char *motte;        /* the program */
    int launcher, retention;  /* the ways to them */
    size_t peers_max, calls_max;
    bool is_on_loopback, is_stopping;
};

extern struct server server;
