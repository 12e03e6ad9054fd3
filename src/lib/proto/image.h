/* What the supervisor and the unpacker share: an image's limits, and how paths in it resolve. */
#pragma once

#include "lib/base/fs.h"

#include <linux/openat2.h>

#define IMAGE_BYTES_MAX (32ULL << 30)
enum { IMAGE_ENTRIES_MAX = 2000000, IMAGE_DEPTH_MAX = 128, IMAGE_LAYERS_MAX = 256 };

/* Follows links as a box would, with `root` as its root. They never lead to the host's files. */
static inline int open_in_root(int root, const char *path, int flags)
{
    return open_resolved(root, *path ? path : ".", flags, 0,
                         RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV);
}
