/* An image's configuration, which comes from whoever made the image. */
#pragma once

#include "lib/base/json.h"

/* A copy of what struct image says is kept. Fails if that is too large. `given` may be NULL. */
int image_config_check(const json_t *given, json_t **config);
