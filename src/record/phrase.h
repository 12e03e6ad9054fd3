/* Describing an event as a list of phrases, for the renderer. They are not yet escaped. */
#pragma once

#include "lib/base/json.h"

/* Adds what there is to say about an event, a phrase at a time. */
typedef void phraser(struct strv *phrases, const json_t *event);

/* What a run.start is shown as. It ends in one with no label. */
extern const struct header_row {
    const char *label;
    phraser *phrase;
} header_rows[];

/* For any event except run.start, also one of an unknown type. */
phraser phrase_event;
