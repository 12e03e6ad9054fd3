/*
 * What `motte log` and the report say about an event. Nothing in an event is trusted, not even its
 * shape. Phrases are raw bytes, and not yet escaped.
 */
#pragma once

#include "lib/base/strv.h"

#include <jansson.h>

/* Seconds since 1970, or 0 if the event does not say. */
double event_time(const json_t *event);

/* Adds what there is to say about an event, a phrase at a time. */
typedef void phrase_writer(struct strv *phrases, const json_t *event);

/* What a run.start is shown as. It ends in one with no label. */
extern const struct header_row {
    const char *label;
    phrase_writer *phrase;
} header_rows[];

/* For any event except run.start, also one of an unknown type, or one from replies_next. */
phrase_writer phrase_event;

/* For a grant, or the answer to a request: for how long, who gave it, how and why. */
phrase_writer phrase_answer;

/* For an action: what was done, without its id, its client or its kept files. */
phrase_writer phrase_action_briefly;
