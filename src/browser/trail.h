/* What is recorded of the input to one page. Keys that make up a text are one action. */
#pragma once

#include "gateway/buffer.h"

#include <jansson.h>

/* All zeroes is the start. */
struct trail {
    double width;         /* of the page, in its own pixels, if an agent has set that */
    double pressed[2];    /* where the mouse button last went down */
    struct buffer typed;  /* since the last action, and not yet told */
    int64_t typing_until; /* or 0 */
};

/* False if it only goes on with the last action, which then has it. It may add to the fields. */
bool trail_is_new(struct trail *trail, json_t *action);

/* Takes `action`. `picture` is a PNG in base64; if it is none, `excuse` says why. */
void trail_record(struct trail *trail, json_t *action, const char *picture, const char *excuse);

/* Records what was typed if the typing has stopped. Returns when to call again, or 0. */
int64_t trail_tend(struct trail *trail, bool is_ending);
