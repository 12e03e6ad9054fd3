/* The documents that a registry sends. All of this is pure. */
#pragma once

#include "lib/base/json.h"
#include "lib/proto/image.h"

enum { MANIFEST_BYTES_MAX = 4 << 20 };

struct manifest_blob {
    char digest[sizeof "sha256:" + 64];
    uint64_t size;
};

struct manifest {
    struct manifest_blob config;
    size_t count;
    struct manifest_blob layers[IMAGE_LAYERS_MAX]; /* from the bottom up */
};

/* For an index, *next is the digest of its best entry for this machine. Else it fills `manifest`.
 */
int manifest_parse(const char *text, size_t length, char **next, struct manifest *manifest);

/* Gives the `config` object of an image's configuration, or NULL. Fails for another machine's. */
int manifest_parse_config(const char *text, size_t length, json_t **config);
