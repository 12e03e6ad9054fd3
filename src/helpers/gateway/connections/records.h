/* Looks up SRV and TXT records with the host's own resolver, without blocking. */
#pragma once

#include "lib/base/buffer.h"

enum { RECORDS_BYTES_MAX = 8192 };

struct records {
    enum { RECORDS_PENDING, RECORDS_FOUND, RECORDS_NO_NAME, RECORDS_FAILED } state;
    const char *error;     /* if it failed */
    size_t count;          /* perhaps 0 */
    struct buffer answers; /* in wire format, for a reply with one question */
};

/*
 * Starts the lookup, unless there is a recent one. NULL if there are too many. Every task is woken
 * when it ends. The result is valid until the next call.
 */
const struct records *records_find(const char *name, unsigned type);

/* Whether that would give a result. This starts nothing. */
bool records_can_find(const char *name, unsigned type);

/*
 * Writes the answers of this type in a server's reply again, under the name in the question. All
 * else is left out, such as the real addresses of the targets. False if it is malformed. Pure.
 */
bool records_read(struct span reply, unsigned type, struct records *records);
