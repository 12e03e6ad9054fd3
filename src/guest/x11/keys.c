#include "guest/x11/x11.h"
#include "lib/base/error.h"

#include <X11/XKBlib.h>
#include <X11/extensions/XTest.h>
#include <X11/keysym.h>

enum { KEYCODES = 256, FIRST_KEY = 9, LEVELS = 2, CATCH_UP_MS = 5000 };

static struct {
    KeySym keys[KEYCODES][LEVELS]; /* without Shift, and with it */
    KeyCode spare[KEYCODES];       /* only blank ones: Chromium knows Paste by its place */
    size_t spare_count, loans;
} keyboard;

int keys_open(Display *display)
{
    for (int code = FIRST_KEY; code < KEYCODES; code++) {
        for (int level = 0; level < LEVELS; level++)
            keyboard.keys[code][level] = XkbKeycodeToKeysym(display, (KeyCode)code, 0, level);
        if (!keyboard.keys[code][0] && !keyboard.keys[code][1])
            keyboard.spare[keyboard.spare_count++] = (KeyCode)code;
    }
    XAutoRepeatOff(display); /* or a slow box would press a key twice */
    return keyboard.spare_count ? 0 : fail("the display's keyboard has no spare keys");
}

/*
 * The program must have caught up: it looks a key up only when it gets round to it, and Xlib
 * forgets a change to the keyboard that comes while it is fetching the one before.
 */
static KeyCode lend_key(Display *display, KeySym keysym)
{
    KeyCode code = keyboard.spare[keyboard.loans++ % keyboard.spare_count];

    ping_program(display, CATCH_UP_MS);
    keyboard.keys[code][0] = keyboard.keys[code][1] = keysym;
    XChangeKeyboardMapping(display, code, LEVELS, keyboard.keys[code], 1);
    ping_program(display, CATCH_UP_MS);
    return code;
}

static KeyCode find_key(KeySym keysym, int level)
{
    for (int code = FIRST_KEY; code < KEYCODES; code++)
        if (keyboard.keys[code][level] == keysym)
            return (KeyCode)code;
    return 0;
}

void keys_press(Display *display, KeySym keysym, bool is_down)
{
    KeyCode plain = find_key(keysym, 0), shifted = plain ? 0 : find_key(keysym, 1);
    KeyCode shift = find_key(XK_Shift_R, 0); /* the left one may be held by a request */

    if (shifted && is_down)
        XTestFakeKeyEvent(display, shift, true, CurrentTime);
    XTestFakeKeyEvent(display, plain ?: shifted ?: lend_key(display, keysym), is_down, CurrentTime);
    if (shifted && !is_down)
        XTestFakeKeyEvent(display, shift, false, CurrentTime);
}
