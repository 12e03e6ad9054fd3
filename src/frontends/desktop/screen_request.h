/*
 * One request (frontends/desktop/remote.h), from its arrival to its answer: checked, confirmed,
 * done, recorded.
 */
#pragma once

#include "frontends/desktop/input.h"
#include "frontends/desktop/remote.h"
#include "frontends/desktop/screen_session.h"

/* A request that is being served. */
struct screen_request {
    struct screen_session *session;
    const struct screen_input *input;
    const char *via;
    struct action action;
    int client; /* the connection on which it came */
};

/*
 * Takes the next request that waits. While a person is being asked, it refuses all but a
 * screenshot.
 */
void screen_request_serve(struct screen_session *session);

/* Writes an event with `fields`, which it takes, and with a screenshot unless `of` is NULL. */
int screen_request_record(struct screen_request *request, json_t *fields,
                          const struct screen_image *of);
