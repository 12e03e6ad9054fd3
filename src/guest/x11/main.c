/* motte-x11 'OPTIONS': starts Xvfb as $DISPLAY with those, and a window manager, and drives the
 * display. It runs in the box. */
#include "guest/x11/x11.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/spawn.h"
#include "lib/proto/screen.h"

#include <X11/Xutil.h>
#include <X11/extensions/XTest.h>
#include <poll.h>
#include <stdio.h>

enum {
    READY_FD = 3,
    BUTTONS = 7,
    WHEEL = 4,
    HELD_POINTER_MS = 10000,
    EFFECT_MS = 1000,
    LOG_MAX = 1 << 16
};

/* It listens on an abstract socket alone, which no grant of a folder can share with the host. */
static int spawn_server(const char *options, int ready, int log)
{
    AUTO_STRV struct strv argv = {0};
    AUTO_FREE char *command =
        xformat("Xvfb %s %s -dpi 96 -displayfd %d -nolisten tcp -nolisten unix "
                "-noreset -nocursor -s 0",
                getenv("DISPLAY") ?: "", options, READY_FD);

    strv_split(&argv, command, " ");
    if (spawn(&(struct spawn){argv.items, .searches_path = true,
                              .fds = FDS(SPAWN_NULL, log, log, [READY_FD] = ready),
                              .outlives_parent = true},
              NULL) > 0)
        return 0;
    if (errno == ENOENT)
        return fail("the box has no Xvfb; install it (on Debian, the package xvfb)");
    return -1;
}

static int start_server(const char *options, int log)
{
    int ends[2];
    char number;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");
    if (spawn_server(options, ends[1], log) < 0)
        return -1;
    close(ends[1]);
    if (read(ends[0], &number, 1) == 1) /* the pipe stays open for the rest */
        return 0;
    return fail("Xvfb did not start");
}

/* A window may go at any time. */
static int ignore_error(Display *display __attribute__((unused)),
                        XErrorEvent *error __attribute__((unused)))
{
    return 0;
}

static int answer(Display *display, bool is_done)
{
    struct screen_answer answer = {is_done, (uint32_t)DisplayWidth(display, 0),
                                   (uint32_t)DisplayHeight(display, 0)};

    XSync(display, false);
    return write_all(STDOUT_FILENO, &answer, sizeof answer) < 0 ? fail_errno("cannot answer") : 0;
}

/* Packs the pixels where they are. */
static int send_pixels(XImage *image)
{
    char *out = image->data;

    if (image->bits_per_pixel != 32 || image->byte_order != LSBFirst || image->red_mask != 0xff0000)
        return fail("the display uses an unknown pixel format");
    for (ptrdiff_t y = 0; y < image->height; y++) {
        const char *in = image->data + y * image->bytes_per_line;

        for (int x = 0; x < image->width; x++, in += 4) {
            char red = in[2], green = in[1], blue = in[0];

            *out++ = red;
            *out++ = green;
            *out++ = blue;
        }
    }
    if (write_all(STDOUT_FILENO, image->data, (size_t)(out - image->data)) < 0)
        return fail_errno("cannot send the screenshot");
    return 0;
}

static int send_screenshot(Display *display)
{
    XImage *image =
        XGetImage(display, DefaultRootWindow(display), 0, 0, (unsigned)DisplayWidth(display, 0),
                  (unsigned)DisplayHeight(display, 0), AllPlanes, ZPixmap);

    if (!image)
        return fail("cannot read the screen");

    int result = answer(display, true) < 0 ? -1 : send_pixels(image);
    XDestroyImage(image);
    return result;
}

static int handle_request(Display *display, const struct screen_command *request)
{
    static bool had_input;

    if (had_input && request->verb == SCREEN_SHOT)
        ping_program(display, EFFECT_MS);
    had_input = request->verb == SCREEN_BUTTON || request->verb == SCREEN_KEY;
    switch (request->verb) {
    case SCREEN_SHOT:
        return send_screenshot(display);
    case SCREEN_MOVE:
        XTestFakeMotionEvent(display, 0, (int)request->x, (int)request->y, CurrentTime);
        return answer(display, true);
    case SCREEN_BUTTON:
        if (!request->code || request->code > BUTTONS)
            return answer(display, false);
        XTestFakeButtonEvent(display, request->code, request->is_down != 0, CurrentTime);
        /* It holds the pointer meanwhile, and a later click would land at a still later position.
         */
        if (request->is_down && request->code < WHEEL)
            window_manager_await(display, HELD_POINTER_MS);
        return answer(display, true);
    case SCREEN_KEY:
        keys_press(display, request->code, request->is_down);
        return answer(display, true);
    default:
        return answer(display, request->verb == SCREEN_CAN_TYPE);
    }
}

static int serve(Display *display)
{
    struct screen_command request;
    XEvent event;

    for (size_t held = 0;; held %= sizeof request) {
        struct pollfd waits[] = {{STDIN_FILENO, POLLIN}, {ConnectionNumber(display), POLLIN}};

        while (XPending(display))
            XNextEvent(display, &event);
        if (poll(waits, 2, -1) <= 0 || !waits[0].revents) /* X has a COUNT of its own */
            continue;

        ssize_t got = read(STDIN_FILENO, (char *)&request + held, sizeof request - held);
        if (got <= 0)
            return 0;
        if ((held += (size_t)got) == sizeof request && handle_request(display, &request) < 0)
            return -1;
    }
}

static int open_display(const char *options, int log, Display **display)
{
    if (start_server(options, log) < 0)
        return -1;
    if (!(*display = XOpenDisplay(NULL)))
        return fail("cannot open the display");
    XSetErrorHandler(ignore_error);
    return window_manager_start(*display, log);
}

static int drive(const char *options)
{
    AUTO_FD int log = memory_file("", 0); /* both warn of much, also when all is well */
    AUTO_FREE char *log_text = NULL;
    Display *display;

    if (log < 0)
        return fail_errno("cannot make a file for the display's log");
    if (open_display(options, log, &display) < 0) {
        if (lseek(log, 0, SEEK_SET) == 0 && read_all(log, LOG_MAX, &log_text, NULL) == 0)
            fputs(log_text, stderr);
        return -1;
    }
    ping_open(display);
    return keys_open(display) < 0 || answer(display, true) < 0 ? -1 : serve(display);
}

int main(int argc, char **argv)
{
    if ((argc == 2 ? drive(argv[1]) : fail("this is an internal program; use `motte desktop`")) ==
        0)
        return 0;
    fprintf(stderr, "%s\n", error_text());
    return EXIT_ERROR;
}
