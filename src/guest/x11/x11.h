/* The parts of motte-x11, the driver (lib/proto/screen.h) that runs an X display in a box. */
#pragma once

#include <X11/Xlib.h>
#include <stdbool.h>

int keys_open(Display *display);

/* Any keysym: one that the keyboard lacks is lent a key. */
void keys_press(Display *display, KeySym keysym, bool is_down);

/* Returns once it serves windows. Its output goes to `log`. A box that has none is only warned. */
int window_manager_start(Display *display, int log);

/* Returns true once it has dealt with all earlier events; false if there is none, or it is late. */
bool window_manager_await(Display *display, int most_ms);

void ping_open(Display *display);

/* Returns when the program with the focus has dealt with its events, as far as one can tell. */
void ping_program(Display *display, int most_ms);
