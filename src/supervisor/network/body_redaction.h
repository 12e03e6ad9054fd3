/*
 * Makes the body of a request fit for the record. The record itself takes out the run's secrets.
 * This takes out the box's variables, and whatever has the name or the shape of a credential.
 */
#pragma once

#include "record/writer.h"

/* A new object for `body`, which has any of `fields`, `files` and `hash`, and is not trusted. */
json_t *body_redact(const struct record *record, const json_t *body);
