/* Making a folder of an overlay one that can be renamed. supervisor/copy_up.h is the supervisor's
 * side. */
#pragma once

#include <stdio.h>

/*
 * While a folder is lifted, its content moves to a spare folder beside it whose name starts so.
 * That is no copy: it is gone only when the lift ends, or once lifts_take_back has moved it back.
 */
#define LIFT_PREFIX ".motte-rename-"

/* On a part of the spare folder: the mode_t of its original, while that has a wider one. */
#define LIFT_MODE_XATTR "user.motte.mode"

enum { LIFT_DEPTH_MAX = 200 };

struct spare_name {
    char text[sizeof LIFT_PREFIX + 8];
};

static inline struct spare_name spare_name(int lift)
{
    struct spare_name name;

    snprintf(name.text, sizeof name.text, LIFT_PREFIX "%08x", (unsigned)lift);
    return name;
}

/* `lift` is the number that the supervisor gave this one. Sets errno, and no message. */
int lift_folder(const char *path, int lift);
