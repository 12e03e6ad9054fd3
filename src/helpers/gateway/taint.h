/* Tracks whether the run has read untrusted content, and which requests then need approval. */
#pragma once

#include "lib/net/decision.h"

/* Call this before an allowed attempt proceeds. True if what comes back is untrusted. */
bool taint_note_read(struct attempt attempt);

/*
 * Returns the cause for which an allowed request needs approval, or NULL. It may set *reason to
 * deny the request outright.
 */
const char *taint_check_request(struct attempt attempt, bool writes_with_secret,
                                enum reason *reason);
