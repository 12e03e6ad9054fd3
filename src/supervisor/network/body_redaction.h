/*
 * Makes the body of a request fit for the record. The record itself takes out the run's secrets.
 * This takes out the box's variables, and whatever has the name or the shape of a credential.
 */
#pragma once

#include "record/writer.h"

/* Whether a value, which may be in quotes, is only a placeholder. */
bool body_is_placeholder(const char *value);

/* A new object for `body`, which has any of `fields`, `files` and `hash`, and is not trusted. */
json_t *body_redact(const struct record *record, const json_t *body);

/* The same for the body of a request for approval, with its query as more fields; or NULL. */
json_t *body_redact_request(const struct record *record, const json_t *request);

/* For those who are asked to approve it: takes out only the values that are named like secrets. */
void body_mask_secrets(json_t *body);
