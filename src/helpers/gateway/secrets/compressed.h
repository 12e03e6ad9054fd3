/*
 * Scrubs a gzip or deflate body. While no secret appears, the server's own bytes are passed on, a
 * block at a time. From the block that holds a secret, the rest is scrubbed and compressed again,
 * and the box reads the two parts as one stream.
 */
#pragma once

#include "helpers/gateway/secrets/scrub.h"

struct compressed_body;

struct compressed_body *compressed_new(void);
void compressed_free(struct compressed_body *compressed);

void compressed_add(struct compressed_body *compressed, struct span piece);
bool compressed_needs_more(const struct compressed_body *compressed);

/* These add what may be sent to `out`, or fail. The first returns whether it made progress. */
int compressed_step(struct compressed_body *compressed, struct scrubber *scrubber,
                    struct buffer *out);
int compressed_finish(struct compressed_body *compressed, struct scrubber *scrubber,
                      struct buffer *out);

/* Decompresses a short body in place. Fails with an error, also if it grows past `limit`. */
int compressed_decode(struct buffer *body, size_t limit);
