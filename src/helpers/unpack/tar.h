/* Unpacking a tar, plain or compressed with gzip, bzip2, xz or zstd. */
#pragma once

#include "helpers/unpack/tree.h"
#include "lib/base/hash.h"

struct tar_digests {
    struct hash stored, plain; /* of the file, and of the tar in it */
};

/* Whether the file starts as a tar does. It leaves the file's offset at 0. */
bool is_tar(int file);

/* `stored` is set even if this fails, since a wrong digest explains any other fault. */
int tar_unpack(int file, struct tree *tree, struct tar_digests *digests);
