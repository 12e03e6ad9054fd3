/* Unpacking an image in layers: an OCI layout, or the older form that `docker save` writes. */
#pragma once

#include "helpers/unpack/tree.h"

bool is_layout(int folder);

/*
 * Unpacks the image for this machine, among those with `tag` unless that is NULL. Adds its
 * `digest`, `config` and `manifest` to `facts`.
 */
int layout_unpack(int folder, const char *tag, struct tree *tree, json_t *facts);
