/* SHA-256, in the lower-case hex that sha256sum prints. */
#pragma once

#include <nettle/sha2.h>
#include <stddef.h>

struct hash {
    char hex[2 * SHA256_DIGEST_SIZE + 1];
};

struct hash hash_bytes(const void *data, size_t length);

/* For data that comes in pieces: sha256_init, sha256_update, then this. */
struct hash hash_finish(struct sha256_ctx *context);
