/*
 * motte-unpack, the one program that reads the files of an image. Its arguments are a task, a uid,
 * a gid and perhaps a tag. It prints what it has found as JSON and exits with 0, or prints what is
 * wrong.
 */
#pragma once

#include "image/layer.h"

#define UNPACK_IMAGE "image" /* a folder, a tar or a layout, as one layer */
#define UNPACK_LAYER \
    "layer" /* one layer of an OCI image, with its whiteouts; tag: its most bytes */
#define UNPACK_CHECK "check" /* what a box has left in the target */

enum { UNPACKER_SOURCE = 3, UNPACKER_TARGET };

/* The answer has `digest`, `bytes` and `files`; for an image also `kind`, `config`, `manifest`. */
int unpacker_run(const char *task, const struct layer *target, int source, const char *tag,
                 json_t **answer);
