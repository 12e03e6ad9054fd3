/*
 * What `motte desktop` sends to the driver of a screen, on the driver's stdin and stdout. A driver
 * runs in the box, as a call, so nothing that it answers is trusted. There is one for an X display,
 * and one for `boundary: vm`, which starts QEMU when it is called as VM_DRIVER_PATH.
 *
 * A driver answers once when its screen is ready, and then once for each command. If it cannot go
 * on, it says why on stderr and exits. It ends when its stdin does, and when its screen has gone.
 */
#pragma once

#include <stdint.h>

#define VM_DRIVER_PATH "/.motte/vm/driver"

enum { SCREEN_SIDE_MAX = 4096 };

enum screen_verb {
    SCREEN_SHOT = 1, /* the answer is followed by 3 bytes a pixel, RGB, row by row from the top */
    SCREEN_MOVE,     /* the pointer, to x and y */
    SCREEN_BUTTON,   /* code: as in X, 1 to 3 and for the wheel 4 to 7 */
    SCREEN_KEY,      /* code: an X keysym. The driver adds the Shift that it needs. */
    SCREEN_CAN_TYPE, /* code: the same. Only the answer says whether it has such a key. */
};

struct screen_command {
    uint32_t verb, x, y, code, is_down;
};

struct screen_answer {
    uint32_t is_done; /* 0 if it has no such key or button */
    uint32_t width, height;
};
