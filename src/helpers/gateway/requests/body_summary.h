/* Summarizes the body of a request for the person who must approve it. Pure. */
#pragma once

#include "lib/base/json.h"
#include "lib/http/message.h"

enum { BODY_SUMMARY_MAX = 64 << 10 };

/*
 * `start` is as much as has come. Gives {bytes, whole, fields}, where fields are [name, value]
 * pairs for JSON and forms, and otherwise one pair with no name, or none if it is not text.
 */
json_t *body_summary(const struct http *request, struct span start);
