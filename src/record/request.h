/* Describing a request for approval, for the terminal, `motte requests` and the log. */
#pragma once

#include "lib/base/json.h"

/* Each is raw, and not yet escaped. */
char *request_action(const json_t *request); /* "POST api.example.com:443/issues?page=1" */
const char *request_cause(const json_t *request);

/* Whether its operation is unknown, so that an approval can be for this one request only. */
bool request_is_unreadable(const json_t *request);

/* Adds the other details, a line each: the body's fields, or the reason that the box gave. */
void request_details(const json_t *request, struct strv *lines);

/* Adds a line for each file and field of a request's `body`, or of a `body` event. */
void request_body_lines(const json_t *body, const char *indent, struct strv *lines);
