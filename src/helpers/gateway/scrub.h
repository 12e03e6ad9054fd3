/*
 * Takes secrets out of replies. Each is covered with as many asterisks as it has bytes, so no
 * length changes. It is known in all the forms of lib/base/spellings.h.
 */
#pragma once

#include "lib/base/buffer.h"

void scrub_learn(const char *secret);
void scrub_forget_all(void);
bool scrub_knows_any(void);

bool scrub(struct span text); /* whether it covered anything */

/* All zeroes is the start of a stream. */
struct scrubbing {
    struct buffer held;
    bool has_altered;
};

/*
 * Scrubs the next piece of a stream, and returns what may be passed on; that is valid until the
 * next call. An unfinished line is held, unless this piece is the last.
 */
struct span scrub_stream(struct scrubbing *stream, struct span piece, bool last);
