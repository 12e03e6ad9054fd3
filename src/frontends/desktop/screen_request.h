/*
 * One request (frontends/desktop/remote.h), from its arrival to its answer: checked, confirmed,
 * done, recorded.
 */
#pragma once

#include "frontends/desktop/input.h"
#include "frontends/desktop/remote.h"
#include "frontends/desktop/screen_session.h"

struct screen_caller {
    int connection; /* -1 once it has been told that its request waits */
    const char *via;
    int64_t patient_until_ns;
};

/* A request that is being served. */
struct screen_request {
    struct screen_session *session;
    struct screen_caller *caller;
    const struct screen_input *input;
    struct action action;
};

/*
 * Waits as screen_session_wait does, and also for the agent and the console; then serves what they
 * have sent. While a person is being asked, it refuses the agent's input.
 */
int screen_requests_serve(struct screen_session *session, struct poller *poller);

/* Writes an event with `fields`, which it takes, and with a screenshot unless `of` is NULL. */
int screen_request_record(struct screen_request *request, json_t *fields,
                          const struct screen_image *of);

/* The same with the screen as last seen, unless a person has it. */
int screen_request_record_screen(struct screen_request *request, json_t *fields);

/* Fails if the caller has gone without an answer, and so takes the request for failed. */
int screen_request_check_wanted(const struct screen_request *request);
