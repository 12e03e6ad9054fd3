#include "guest/x11/x11.h"
#include "lib/base/clock.h"

#include <poll.h>

enum { PING_LOOK_MS = 20, NO_PING_MS = 30 };

void focus_open(Display *display)
{
    XSelectInput(display, DefaultRootWindow(display), SubstructureNotifyMask);
}

/* Menus and tooltips override redirection, and see to their own keys. */
static bool give_focus(Display *display, Window window)
{
    XWindowAttributes attributes;

    if (!window || !XGetWindowAttributes(display, window, &attributes) ||
        attributes.override_redirect || attributes.map_state != IsViewable ||
        attributes.class != InputOutput)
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

void focus_on_event(Display *display, const XEvent *event)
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

static Window focused_top(Display *display)
{
    Window window, root, parent, *children;

    XGetInputFocus(display, &window, &(int){0});
    for (; XQueryTree(display, window, &root, &parent, &children, &(unsigned){0});
         window = parent) {
        XFree(children);
        if (parent == root)
            return window;
    }
    return None;
}

/*
 * A program without ping may take any message as a request to close. Tk has ping, but does not say
 * so.
 */
static bool supports_ping(Display *display, Window window, Atom ping)
{
    Atom *protocols = NULL;
    int count = 0;

    if (window && XInternAtom(display, "InterpRegistry", true))
        return true;
    if (window)
        XGetWMProtocols(display, window, &protocols, &count);
    while (count && protocols[count - 1] != ping)
        count--;
    XFree(protocols);
    return count;
}

void focus_await_program(Display *display, int most_ms)
{
    static long serial;
    Atom ping = XInternAtom(display, "_NET_WM_PING", false);
    Window window = focused_top(display);
    XEvent event = {.xclient = {ClientMessage, .window = window, .format = 32,
                                .message_type = XInternAtom(display, "WM_PROTOCOLS", false),
                                .data.l = {(long)ping, ++serial, (long)window}}};

    if (!supports_ping(display, window, ping)) {
        XFlush(display);
        poll(NULL, 0, NO_PING_MS);
        return;
    }
    XSendEvent(display, window, false, NoEventMask, &event);
    for (int64_t until_ns = clock_ns() + (int64_t)most_ms * NS_PER_MS; clock_ns() < until_ns;)
        if (!XCheckTypedEvent(display, ClientMessage, &event))
            poll(&(struct pollfd){ConnectionNumber(display), POLLIN}, 1, PING_LOOK_MS);
        else if (event.xclient.data.l[1] == serial)
            return;
}
