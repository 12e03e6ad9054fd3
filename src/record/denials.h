/* A summary of what the gateway denied, failed to reach, scrubbed or stored during a run. */
#pragma once

#include "lib/base/json.h"

#include <stdint.h>

/* All zeroes is empty. */
struct denials {
    json_t *rows;      /* by destination and cause: the most telling event, with a count */
    uint64_t left_out; /* denials past the most rows, or that the gateway only counted */
};

void denials_add(struct denials *denials, const char *type, const json_t *fields);

/*
 * For an event that the person should hear of at once, a new line of text; or else NULL. That is a
 * failure, and not an ordinary denial. It names no path or program, which the box could fill with
 * its own words.
 */
char *denials_notice(const json_t *fields);

void denials_free(struct denials *denials);

/* A new array of those that were denied, the flagged ones first. */
json_t *denials_list(const struct denials *denials);

/* The first that was allowed but failed, as a new line of text; or NULL. */
char *denials_first_failure(const struct denials *denials);

void denials_say(const struct denials *denials, const char *run_id);
