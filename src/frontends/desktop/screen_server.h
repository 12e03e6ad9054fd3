/*
 * The screen server owns a desktop's screen. For each run of the box, `motte desktop` starts one as
 * a confined child, motte-screen, and is its connector (client/connector.h). The server starts the
 * driver and the program, and takes requests until one of them ends.
 */
#pragma once

#include "client/connector.h"
#include "client/owned_box.h"
#include "policy/policy.h"

/* Its custom requests to the connector. */
enum {
    SCREEN_SERVER_ENCODER = CONNECTOR_CUSTOM, /* a channel to a new motte-png */
    SCREEN_SERVER_READY,                      /* it takes requests now */
    SCREEN_SERVER_CHECK_RUNNING,              /* fails if the box is paused */
    SCREEN_SERVER_ENDED,                      /* value: its result; argument: the error, for -1 */
};

typedef int screen_announcer(const struct owned_box *owned, const struct strv *placeholders);

struct screen_server {
    struct owned_box *owned;
    const struct policy *policy;
    char *const *driver, *const *program; /* a whole machine has no program */
    int stop;                             /* readable once the desktop is to end */
    /* Called once, when requests can first be made; or NULL. */
    screen_announcer *announce;
};

/* Returns the program's exit status, or else the box's; the box has ended by then. */
int screen_server_run(struct screen_server *server);
