/*
 * What `motte browser` does once it has a box: it starts the frontend
 * (frontends/browser/frontend.h), and is its connector.
 */
#pragma once

#include "client/client.h"
#include "frontends/browser/download_copy.h"
#include "policy/policy.h"

struct browser_launch {
    struct client *client;
    const struct policy *policy;
    const char *program; /* Chromium, as the box finds it */
    unsigned port;
    bool is_emulated;
};

struct browser {
    struct client *client;
    pid_t frontend;
    int channel, stopper; /* closing the second asks the frontend to finish */
    char *endpoint, *failure;
    int status; /* with which Chromium has failed, or 0 */
    struct download_copy copy;
};

#define BROWSER_CLOSED                                             \
    {                                                              \
        .channel = -1, .stopper = -1, .copy = DOWNLOAD_COPY_CLOSED \
    }

/* A list with the `name`, `placeholder`, and `field` or `header` of each secret that has them. */
json_t *browser_placeholders(const struct run *run, const struct policy *policy);

/* Returns when an agent can connect. */
int browser_start(const struct browser_launch *launch, struct browser *browser);

/*
 * Prints the endpoint. Returns at a signal to end, or when the browser is closed; fails if it died.
 */
int browser_await(struct browser *browser);

/* Returns once the frontend has recorded all that it had. */
void browser_close(struct browser *browser);
