/* The screen of a box that `motte desktop` drives, and what waits for approval there. */
#pragma once

#include "lib/base/strv.h"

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
    } regions, ignored;
};

uint64_t desktop_width(const struct desktop *desktop);
uint64_t desktop_height(const struct desktop *desktop);

/* For an X display, whose size is known. A region that is off the screen would protect nothing. */
int desktop_check_regions(const struct desktop *desktop);

void desktop_free(struct desktop *desktop);
