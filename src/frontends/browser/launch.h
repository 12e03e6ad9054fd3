/* What `motte browser` does once it has a box: it starts the front (frontends/browser/frontend.h),
 * and waits. */
#pragma once

#include "policy/policy.h"
#include "state/run.h"

struct launch {
    const struct run *run;
    const struct policy *policy;
    const char *program; /* Chromium, as the box finds it */
    unsigned port;
    bool is_emulated;
};

struct browser {
    pid_t front;
    int channel;
    char *endpoint;
};

#define AUTO_BROWSER SCOPED(browser_close)

/* Returns when an agent can connect. */
int browser_start(const struct launch *launch, struct browser *browser);

/* Prints the endpoint. Returns at a signal to end, or when the browser is closed; fails if it died.
 */
int browser_await(struct browser *browser);

/* Returns once the front has recorded all that it had. */
void browser_close(struct browser *browser);
