/* The parts of motte-x11, the driver (lib/proto/screen.h) that runs an X display in a box. */
#pragma once

#include <X11/Xlib.h>
#include <stdbool.h>

int keys_open(Display *display);

/* Any keysym: one that the keyboard lacks is lent a key. */
void keys_press(Display *display, KeySym keysym, bool is_down);

/* There is no window manager, so windows stay where they are put, and these give out the focus. */
void focus_open(Display *display);
void focus_on_event(Display *display, const XEvent *event);
void focus_under_pointer(Display *display);

/*
 * Returns when the program with the focus has dealt with all of its events, as far as one can tell.
 */
void focus_await_program(Display *display, int most_ms);
