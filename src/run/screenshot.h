/* The latest screenshot that a client has had kept, for whoever is then asked to approve. */
#pragma once

#include "base/hash.h"
#include "state/run.h"

#include <stdint.h>

/* All zeroes is none. */
struct screenshot {
    struct hash hash;
    json_int_t size;
    int64_t taken_ns;
    double age_s; /* once it is shown */
};

/* Replaces it, if the fields of this action have one. */
void screenshot_take(struct screenshot *screenshot, const json_t *action);

/* Gives its file a name that a viewer will open as a picture. None if it is no PNG. */
struct screenshot screenshot_show(const struct screenshot *screenshot, const struct run *run);

/* These add to a request: where its file is, and for the record its hash. */
void screenshot_describe(const struct screenshot *screenshot, const struct state *state,
                         const struct run *run, json_t *request);
void screenshot_vouch(const struct screenshot *screenshot, json_t *request);
