/*
 * Follows what a program writes to a terminal, just far enough to know where motte may put in bytes
 * of its own. It keeps no text, and takes any bytes in any pieces.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* All zeroes is a terminal as a shell leaves it. */
struct screen {
    enum { SCREEN_TEXT, SCREEN_ESCAPE, SCREEN_CONTROL, SCREEN_STRING } state;
    unsigned continuations; /* the bytes that a UTF-8 character still lacks */
    struct {
        char mark; /* its last private or intermediate character, or 0 */
        unsigned count, numbers[2];
    } sequence;
    unsigned top, bottom;  /* of the scrolling region; 0 is the screen's edge */
    bool has_saved_cursor; /* and has not restored it yet */
    bool is_at_home, is_alternate;
    bool was_wiped; /* what was on the screen has been erased or covered */
};

enum screen_event {
    SCREEN_NO_EVENT,
    SCREEN_NEW_REGION, /* it has set the scrolling region, which moves the cursor home */
    SCREEN_NEW_SCREEN, /* it has switched screens, or reset the terminal */
};

/* Takes bytes up to the end of the first event, and returns how many. */
size_t screen_follow(struct screen *screen, const char *bytes, size_t length,
                     enum screen_event *event);

static inline bool screen_is_in_sequence(const struct screen *screen)
{
    return screen->state != SCREEN_TEXT || screen->continuations;
}
