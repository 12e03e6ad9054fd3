/* Unpacking a tar, plain or compressed with gzip, bzip2, xz or zstd. */
#pragma once

#include "helpers/unpack/tree.h"
#include "lib/base/hash.h"

struct tar_digests {
    struct hash stored, plain; /* of the file, and of the tar in it */
};

/* `stored` is set even if this fails, since a wrong digest explains any other fault. */
int tar_unpack(int file, struct tree *tree, struct tar_digests *digests);
