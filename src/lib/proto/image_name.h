/* The names of images, as registries spell them: [HOST[:PORT]/]PATH[:TAG][@sha256:DIGEST]. */
#pragma once

#include "lib/base/scope.h"

#include <stdbool.h>

struct image_name {
    char *whole;      /* with `latest` added if it had no tag, and with no tag if it has a digest */
    char *repository; /* all before the tag */
    char *registry;   /* HOST[:PORT], or NULL for the default one */
    char *digest;     /* or NULL */
};

#define AUTO_IMAGE_NAME SCOPED(image_name_free)

int image_name_parse(const char *text, struct image_name *name);
void image_name_free(struct image_name *name);

/* sha256: and 64 digits. */
bool is_image_digest(const char *text);
