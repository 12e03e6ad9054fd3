/* The parts of an event in words, for the renderer. They are raw bytes, and not yet escaped. */
#pragma once

#include "lib/base/json.h"

/* Adds what there is to say about an event, a phrase at a time. */
typedef void phraser(struct strv *phrases, const json_t *event);

/* What a run.start is shown as. It ends in one with no label. */
extern const struct header_row {
    const char *label;
    phraser *phrase;
} header_rows[];

/* Any other event, known or not. */
phraser phrase_event;
