/*
 * A body in gzip or deflate on its way past the scrubber. While no secret shows, the server's own
 * bytes go on, a block at a time. From the block that holds one, the rest is scrubbed and packed
 * again, and the box reads the two parts as one stream.
 */
#pragma once

#include "helpers/gateway/scrub.h"

struct packed;

struct packed *packed_new(void);
void packed_free(struct packed *packed);

void packed_add(struct packed *packed, struct span piece);
bool packed_needs_more(const struct packed *packed);

/* These add what may go on to `out`, and fail with an error. The first returns whether it moved. */
int packed_step(struct packed *packed, struct scrubbing *scrubbing, struct buffer *out);
int packed_finish(struct packed *packed, struct scrubbing *scrubbing, struct buffer *out);

/* For a short body that must be read. Fails with an error, also past `limit`. */
int packed_undo(struct buffer *body, size_t limit);
