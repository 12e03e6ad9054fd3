#include "guest/x11/x11.h"
#include "lib/base/clock.h"

#include <poll.h>

enum { PING_LOOK_MS = 20, NO_PING_MS = 30 };

/* A program sends its answer to the root window. */
void ping_open(Display *display)
{
    XSelectInput(display, DefaultRootWindow(display), SubstructureNotifyMask);
}

/* The program's own outermost window around the focus, which lies inside the manager's frame. */
static Window focused_top(Display *display)
{
    Window window, root, parent, *children;
    Atom *protocols;

    XGetInputFocus(display, &window, &(int){0});
    for (; XQueryTree(display, window, &root, &parent, &children, &(unsigned){0});
         window = parent) {
        XFree(children);
        if (XGetWMProtocols(display, window, &protocols, &(int){0})) {
            XFree(protocols);
            return window;
        }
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

void ping_program(Display *display, int most_ms)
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
