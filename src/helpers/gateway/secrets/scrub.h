/*
 * Removes secrets from responses. Each is masked with as many asterisks as it has bytes, so no
 * length changes. A secret is recognized in all the encodings of lib/base/spellings.h.
 */
#pragma once

#include "lib/base/buffer.h"

void scrub_add_secret(const char *secret);
void scrub_add_form(const char *form); /* only as it is written here */
void scrub_clear(void);
bool scrub_has_secrets(void);

bool scrub(struct span text); /* returns whether it masked anything */

/* All zeroes is the start of a stream. */
struct scrubber {
    struct buffer held;
    bool has_altered;
    const struct strv *own; /* more texts, for this stream alone; or NULL */
};

/* For a part of a response that is scrubbed by itself, such as its head. Returns as scrub. */
bool scrub_part(struct scrubber *stream, struct span text);

/*
 * Scrubs the next piece of a stream, and returns what may be passed on; that is valid until the
 * next call. An unfinished line is held, unless this piece is the last.
 */
struct span scrub_stream(struct scrubber *stream, struct span piece, bool last);

/* The same for a copy that is not passed on. Returns whether no secret ends in this piece. */
bool scrub_is_clean(struct scrubber *stream, struct span piece);
