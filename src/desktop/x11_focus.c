#include "desktop/x11.h"

void focus_open(Display *display)
{
    XSelectInput(display, DefaultRootWindow(display), SubstructureNotifyMask);
}

/* Menus and tooltips override redirection, and see to their own keys. */
static bool give_focus(Display *display, Window window)
{
    XWindowAttributes traits;

    if (!window || !XGetWindowAttributes(display, window, &traits) || traits.override_redirect ||
        traits.map_state != IsViewable || traits.class != InputOutput)
        return false;
    XSetInputFocus(display, window, RevertToPointerRoot, CurrentTime);
    return true;
}

static void focus_topmost(Display *display)
{
    Window root, parent, *windows;
    unsigned count;

    if (!XQueryTree(display, DefaultRootWindow(display), &root, &parent, &windows, &count))
        return;
    while (count && !give_focus(display, windows[count - 1]))
        count--;
    XFree(windows);
}

static bool is_focus_given(Display *display)
{
    Window focus;

    XGetInputFocus(display, &focus, &(int){0});
    return focus != None && focus != PointerRoot;
}

void focus_hear(Display *display, const XEvent *event)
{
    if (event->type == MapNotify)
        give_focus(display, event->xmap.window);
    else if (event->type == UnmapNotify && !is_focus_given(display))
        focus_topmost(display);
}

void focus_under_pointer(Display *display)
{
    Window root, child;
    int place;

    if (XQueryPointer(display, DefaultRootWindow(display), &root, &child, &place, &place, &place,
                      &place, &(unsigned){0}))
        give_focus(display, child);
}
