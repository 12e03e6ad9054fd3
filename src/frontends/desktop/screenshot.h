/* A picture with its PNG, which motte-png makes. */
#pragma once

#include "frontends/desktop/picture.h"

/* All zeroes is empty. */
struct portrait {
    struct picture picture;
    char *png;
    size_t size;
};

enum { PNG_BYTES_MAX = 64 << 20 };

#define AUTO_PORTRAIT SCOPED(portrait_free)

/* Makes it one of `picture`, unless it is already. */
int portrait_update(struct portrait *portrait, const struct picture *picture);
void portrait_free(struct portrait *portrait);
