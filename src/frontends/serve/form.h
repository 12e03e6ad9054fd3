/* Reading multipart/form-data as it comes, holding back no more than one head. Pure. */
#pragma once

#include "lib/base/buffer.h"

enum form_step {
    FORM_WANTS_MORE,
    FORM_PART, /* one begins; `filename` is its own, or NULL */
    FORM_DATA, /* the piece is valid until more is added */
    FORM_PART_END,
    FORM_END,
};

struct form {
    enum { FORM_BEFORE, FORM_AT_BOUNDARY, FORM_IN_PART } place;
    char *delimiter, *filename;
};

/* Fails unless `content_type` names a boundary. `in` is where the body will come, and is empty. */
int form_open(struct form *form, const char *content_type, struct buffer *in);
void form_close(struct form *form);

/* Returns a step, or fails. */
int form_next(struct form *form, struct buffer *in, struct span *piece);
