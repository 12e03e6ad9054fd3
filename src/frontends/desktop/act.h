/* One order (frontends/desktop/remote.h), from its arrival to its answer: checked, confirmed, done,
 * recorded.
 */
#pragma once

#include "frontends/desktop/input.h"
#include "frontends/desktop/remote.h"
#include "frontends/desktop/screen_session.h"

/* A gesture on its way. */
struct act {
    struct screen_session *session;
    const struct gesture *gesture;
    struct action action;
    int client;
};

/* Takes the next order that waits. While a person is being asked, it refuses all but a look. */
void act_serve(struct screen_session *session);

/* Writes an event with `fields`, which it takes, and with a screenshot unless `of` is NULL. */
int act_tell(struct act *act, json_t *fields, const struct screen_image *of);
