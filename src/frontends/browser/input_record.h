/* What is recorded of the input to one page. Keys that make up a text in one field are one action.
 */
#pragma once

#include "lib/base/buffer.h"

#include <jansson.h>

/* All zeroes is the start. */
struct input_record {
    double pressed[2];   /* where the mouse button last went down */
    json_t *typing;      /* the last action, if more keys may belong to it */
    struct buffer typed; /* those, not yet recorded */
    int64_t typing_until;
};

/* Whether it is a text, or a key that may stand for a character. */
bool input_record_has_characters(const json_t *action);

/* False if it only goes on with the last action, which then has it. It may add to the fields. */
bool input_record_is_new(struct input_record *record, json_t *action);

/* Takes `action`. `picture` is a PNG in base64; if it is none, `why_none` says why. */
void input_record_add(struct input_record *record, json_t *action, const char *picture,
                      const char *why_none);

/* Records what was typed if the typing has stopped. Returns when to call again, or 0. */
int64_t input_record_flush(struct input_record *record, bool is_ending);

/* Adds a picture in base64 to `image`, if it begins with `signature`. */
void input_record_decode(const char *picture, const char *signature, struct buffer *image);
