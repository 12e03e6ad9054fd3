/* What is recorded of the input to one page. Keys that make up a text are one action. */
#pragma once

#include "lib/base/buffer.h"

#include <jansson.h>

/* All zeroes is the start. */
struct trail {
    double pressed[2];   /* where the mouse button last went down */
    json_t *typing;      /* the last action, if more keys may belong to it */
    struct buffer typed; /* those, not yet told */
    int64_t typing_until;
};

/* False if it only goes on with the last action, which then has it. It may add to the fields. */
bool trail_is_new(struct trail *trail, json_t *action);

/* Takes `action`. `picture` is a PNG in base64; if it is none, `excuse` says why. */
void trail_record(struct trail *trail, json_t *action, const char *picture, const char *excuse);

/* Records what was typed if the typing has stopped. Returns when to call again, or 0. */
int64_t trail_tend(struct trail *trail, bool is_ending);
