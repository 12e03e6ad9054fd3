/*
 * Scrubs a brotli or zstd body, which cannot be rewritten from its middle. A short one is held, and
 * passed on as it came if it has no secret. Any other is decoded, scrubbed, and written in the same
 * coding with no compression, since it only goes to the box.
 */
#pragma once

#include "helpers/gateway/secrets/body_filter.h"

enum { RECODED_HELD_MAX = 8 << 20 };

/* `length` is the body's, or 0 if that is not known. */
struct body_filter *recoded_new(bool is_brotli, uint64_t length);

/* Decodes a short body in place. Fails with an error, also if it grows past `limit`. */
int recoded_decode(bool is_brotli, struct buffer *body, size_t limit);
