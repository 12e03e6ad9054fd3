/*
 * The launcher is the process of the server that starts boxes, and only from templates. Whoever
 * took over the frontend could start any tenant's, past its quotas, but could not widen one.
 */
#pragma once

#include "frontends/serve/config.h"
#include "lib/base/json.h"

struct launch_request {
    const struct tenant *tenant;
    const struct box_template *template;
    const char *name;
    json_t *options; /* `narrow`, and perhaps `variables` and `built` (builds/catalog.h) */
};

/* What comes on `output` instead of box.json, before the reason, if the client is at fault. */
#define LAUNCH_REFUSED "refused: "

/* Returns when the frontend has gone. */
void launcher_main(int channel);

/*
 * The box lives until `lifetime_fd` is closed. `output` has what `motte start` prints, and ends
 * with it. errno is EAGAIN if the launcher is behind.
 */
int launcher_request(const struct launch_request *launch, int *lifetime_fd, int *output);

/* Starts `motte mcp` for a box that is running. `input` and `output` are its stdin and stdout. */
int launcher_request_mcp(const char *name, int *input, int *output);

/* The longest that a box of this template may live, in seconds. */
double launch_lifetime(const struct tenant *tenant, const struct box_template *template);
