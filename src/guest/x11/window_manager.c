#include "guest/x11/x11.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/spawn.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>

enum { ASK_AGAIN_MS = 10 };

static pid_t manager;

#define RAISE "<action name='Focus'/><action name='Raise'/>"

/*
 * These bindings replace all of Openbox's own. None opens a menu or starts a program. None moves or
 * resizes a window either, which would take a button out of a region that needs approval. Only
 * dialogs get a frame, so a program's own window starts at 0,0 and has the whole screen to use.
 */
static const char settings[] =
    "<openbox_config xmlns='http://openbox.org/3.4/rc'>"
    "<desktops><number>1</number></desktops>"
    "<placement><center>no</center></placement>"
    "<theme><name>Clearlooks</name><titleLayout>LC</titleLayout><keepBorder>no</keepBorder>"
    "  <animateIconify>no</animateIconify></theme>"
    "<keyboard>"
    /* Each key that is lent would otherwise keep it busy for 50 ms. */
    "  <rebindOnMappingNotify>no</rebindOnMappingNotify>"
    "  <keybind key='A-Tab'><action name='NextWindow'><dialog>none</dialog></action></keybind>"
    "  <keybind key='A-F4'><action name='Close'/></keybind>"
    "</keyboard>"
    "<mouse>"
    "  <context name='Client Titlebar'>"
    "    <mousebind button='Left Middle Right C-Left S-Left' action='Press'>" RAISE "</mousebind>"
    "  </context>"
    "  <context name='Close'>"
    "    <mousebind button='Left' action='Click'><action name='Close'/></mousebind>"
    "  </context>"
    "</mouse>"
    "<applications>"
    "  <application class='*'><focus>yes</focus></application>"
    "  <application type='normal'><decor>no</decor></application>"
    "</applications>"
    "</openbox_config>";

/* It finds no other settings to fall back on, since the system's have a menu of programs. */
static pid_t spawn_openbox(int log)
{
    static const char *const folders[] = {"XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"};
    AUTO_FD int file = memory_file(settings, sizeof settings - 1);

    if (file < 0)
        return fail_errno("cannot make the window manager's settings");
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        setenv(folders[i], "/dev/null", true);
    return spawn(
        &(struct spawn){(char *[]){(char[]){"openbox"}, (char[]){"--sm-disable"},
                                   (char[]){"--config-file"}, (char[]){"/proc/self/fd/0"}, NULL},
                        .searches_path = true, .fds = FDS(file, log, log), .outlives_parent = true},
        NULL);
}

static bool is_running(void)
{
    if (manager > 0 && waitpid(manager, NULL, WNOHANG) != 0)
        manager = 0;
    return manager > 0;
}

/*
 * A question is lost until Openbox listens, so it is repeated. That gets ever rarer, since on a
 * slow machine the questions would pile up and keep it from the program's windows.
 */
bool window_manager_await(Display *display, int most_ms)
{
    Window root = DefaultRootWindow(display);
    Window probe = XCreateSimpleWindow(display, root, 0, 0, 1, 1, 0, 0, 0);
    XEvent answer,
        question = {
            .xclient = {ClientMessage, .window = probe, .format = 32,
                        .message_type = XInternAtom(display, "_NET_REQUEST_FRAME_EXTENTS", false)}};
    bool has_answered = false;

    XSelectInput(display, probe, PropertyChangeMask);
    for (int64_t began_ns = clock_ns(), ms = 0, ask_at_ms = 0;
         !has_answered && is_running() && ms < most_ms; ms = (clock_ns() - began_ns) / NS_PER_MS) {
        if (ms >= ask_at_ms) {
            XSendEvent(display, root, false, SubstructureRedirectMask, &question);
            ask_at_ms = ms + ms / 4 + ASK_AGAIN_MS;
        }
        if (!(has_answered = XCheckTypedWindowEvent(display, probe, PropertyNotify, &answer)))
            poll(&(struct pollfd){ConnectionNumber(display), POLLIN}, 1, (int)(ask_at_ms - ms));
    }
    XDestroyWindow(display, probe);
    return has_answered;
}

int window_manager_start(Display *display, int log)
{
    manager = spawn_openbox(log);
    if (manager < 0 && errno == ENOENT) {
        fputs("the box has no window manager, so dialogs may not fit on the screen, and keys go to "
              "the window under the pointer; install Openbox (on Debian, the package openbox)\n",
              stderr);
        return 0;
    }
    if (manager < 0)
        return -1;
    /* The host has a limit for the whole start. */
    return window_manager_await(display, INT_MAX) ? 0 : fail("Openbox did not start");
}
