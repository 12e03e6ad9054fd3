/*
 * Takes secrets out of replies. Each is covered with as many asterisks as it has bytes, so no
 * length changes. It is known as it is, in Base64 at any alignment, in hexadecimal, and with the
 * escapes of URLs, JSON and HTML.
 */
#pragma once

#include "gateway/buffer.h"

void scrub_learn(const char *secret);
void scrub_forget_all(void);

void scrub(struct span text);

/*
 * Scrubs the next piece of a stream, and returns what may be passed on; that is valid until the
 * next call. What could be the start of a secret waits in `held`, unless this piece is the last.
 */
struct span scrub_stream(struct buffer *held, struct span piece, bool last);
