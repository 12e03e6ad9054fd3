/* What the supervisor and the guest must agree on for a copy-up. guest/copy_up.c explains it. */
#pragma once

#include <stdio.h>

/*
 * While a folder is copied up, its content moves to a spare folder beside it whose name starts so.
 * That folder holds the only copy of those files, and goes away only when the copy-up ends, or once
 * copy_up_roll_back has moved it back.
 */
#define COPY_UP_PREFIX ".motte-rename-"

/* On a part of the spare folder: the mode_t of its original, while that has a wider one. */
#define COPY_UP_MODE_XATTR "user.motte.mode"

enum { COPY_UP_DEPTH_MAX = 200 };

struct copy_up_name {
    char text[sizeof COPY_UP_PREFIX + 8];
};

static inline struct copy_up_name copy_up_name(int number)
{
    struct copy_up_name name;

    snprintf(name.text, sizeof name.text, COPY_UP_PREFIX "%08x", (unsigned)number);
    return name;
}
