/* Unpacking an image in layers: an OCI layout, or the older form that `docker save` writes. */
#pragma once

#include "helpers/unpack/tree.h"

bool is_layout(int folder);

/* Unpacks the image for this machine, and adds its `digest`, `env` and `manifest` to `facts`. */
int layout_unpack(int folder, struct tree *tree, json_t *facts);
