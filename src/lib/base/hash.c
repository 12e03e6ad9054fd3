#include "lib/base/hash.h"

#include <nettle/base16.h>

struct hash hash_finish(struct sha256_ctx *context)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct hash hash = {0};

    sha256_digest(context, sizeof digest, digest);
    base16_encode_update(hash.hex, sizeof digest, digest);
    return hash;
}

struct hash hash_bytes(const void *data, size_t length)
{
    struct sha256_ctx context;

    sha256_init(&context);
    sha256_update(&context, length, data);
    return hash_finish(&context);
}
