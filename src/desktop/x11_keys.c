#include "base/error.h"
#include "desktop/x11.h"

#include <X11/extensions/XTest.h>
#include <X11/keysym.h>
#include <poll.h>

enum { KEYCODES = 256, VENDOR_KEYSYMS = 0x10000000, CATCH_UP_MS = 500 };

static struct {
    KeySym levels[KEYCODES][2]; /* without Shift, and with it */
    KeyCode spare[KEYCODES];
    size_t spare_count, lent_count;
} board;

/* Keys with nothing on them, or only the likes of Eject. */
static bool is_spare(const KeySym *keysyms, int count)
{
    for (int i = 0; i < count; i++)
        if (keysyms[i] != NoSymbol && keysyms[i] < VENDOR_KEYSYMS)
            return false;
    return true;
}

int keys_open(Display *display)
{
    int first, last, each = 0;

    XDisplayKeycodes(display, &first, &last);

    KeySym *all = XGetKeyboardMapping(display, (KeyCode)first, last - first + 1, &each);
    const KeySym *keysyms = all;
    for (int code = first; all && each >= 2 && code <= last; code++, keysyms += each) {
        board.levels[code][0] = keysyms[0];
        board.levels[code][1] = keysyms[1];
        if (code > first && is_spare(keysyms, each)) /* toolkits take the first for no key */
            board.spare[board.spare_count++] = (KeyCode)code;
    }
    XFree(all);
    XAutoRepeatOff(display); /* or a slow box would press a key twice */
    return board.spare_count ? 0 : fail("the display's keyboard has no spare keys");
}

/* A program looks a key up when it gets round to it, so a loan must last as long as it can. */
static KeyCode lend_key(Display *display, KeySym keysym)
{
    size_t turn = board.lent_count++ % board.spare_count;
    KeyCode code = board.spare[turn];

    if (board.lent_count > board.spare_count && turn % (board.spare_count / 2 + 1) == 0)
        poll(NULL, 0, CATCH_UP_MS);
    board.levels[code][0] = board.levels[code][1] = keysym;
    XChangeKeyboardMapping(display, code, 2, board.levels[code], 1);
    return code;
}

static KeyCode find_key(KeySym keysym, int level)
{
    for (int code = 0; code < KEYCODES; code++)
        if (board.levels[code][level] == keysym)
            return (KeyCode)code;
    return 0;
}

void keys_press(Display *display, KeySym keysym, bool is_down)
{
    KeyCode plain = find_key(keysym, 0), shifted = plain ? 0 : find_key(keysym, 1);
    KeyCode shift = find_key(XK_Shift_R, 0); /* the left one may be held by an order */

    if (shifted && is_down)
        XTestFakeKeyEvent(display, shift, true, CurrentTime);
    XTestFakeKeyEvent(display, plain ?: shifted ?: lend_key(display, keysym), is_down, CurrentTime);
    if (shifted && !is_down)
        XTestFakeKeyEvent(display, shift, false, CurrentTime);
}
