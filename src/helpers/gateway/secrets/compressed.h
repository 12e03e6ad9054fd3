/*
 * Scrubs a gzip or deflate body. While no secret appears, the server's own bytes are passed on, a
 * block at a time. From the block that holds a secret, the rest is scrubbed and compressed again,
 * and the box reads the two parts as one stream.
 */
#pragma once

#include "helpers/gateway/secrets/body_filter.h"

/* Some servers send `deflate` raw, with no header. */
struct body_filter *compressed_new(bool may_be_raw);

/* Decompresses a short body in place. Fails with an error, also if it grows past `limit`. */
int compressed_decode(struct buffer *body, size_t limit);
