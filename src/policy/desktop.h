/* The screen of a box that `motte desktop` drives, and what waits for a person there. */
#pragma once

#include "base/strv.h"

#include <stdint.h>

struct region {
    char *name;
    uint64_t x, y, width, height;
};

struct desktop {
    uint64_t width, height; /* 0 for the default */
    struct strv keys;       /* as written, such as ctrl+s */
    struct regions {
        struct region *items;
        size_t count;
    } regions;
};

void desktop_free(struct desktop *desktop);
