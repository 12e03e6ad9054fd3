/* The body of a request, for the person who must decide on it. Pure. */
#pragma once

#include "lib/base/json.h"
#include "lib/http/message.h"

enum { EXCERPT_MAX = 64 << 10 };

/*
 * `start` is as much as has come. Gives {bytes, whole, fields}, where fields are [name, value]
 * pairs for JSON and forms, and otherwise one pair with no name, or none if it is not text.
 */
json_t *excerpt_of(const struct http *request, struct span start);
