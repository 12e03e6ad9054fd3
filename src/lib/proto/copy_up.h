/* What the supervisor and the guest must agree on for a copy-up. guest/copy_up.c explains it. */
#pragma once

#include <stdio.h>

/*
 * While a folder is lifted, its content moves to a spare folder beside it whose name starts so.
 * That is no copy: it is gone only when the lift ends, or once copy_up_roll_back has moved it back.
 */
#define COPY_UP_PREFIX ".motte-rename-"

/* On a part of the spare folder: the mode_t of its original, while that has a wider one. */
#define COPY_UP_MODE_XATTR "user.motte.mode"

enum { COPY_UP_DEPTH_MAX = 200 };

struct spare_name {
    char text[sizeof COPY_UP_PREFIX + 8];
};

static inline struct spare_name spare_name(int lift)
{
    struct spare_name name;

    snprintf(name.text, sizeof name.text, COPY_UP_PREFIX "%08x", (unsigned)lift);
    return name;
}
