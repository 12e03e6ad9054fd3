/*
 * motte-vm, the driver of a vm's screen (lib/proto/screen.h). Pictures and input go through QEMU.
 */
#include "guest/vm/keyboard.h"
#include "guest/vm/vm.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/proto/screen.h"

#include <poll.h>
#include <sys/param.h>

enum {
    PIXEL_BYTES = 3,
    AXIS_SPAN = 0x8000,       /* of the tablet */
    POINTER_PAUSE_US = 20000, /* for the guest to poll it, before the next event or key */
    KEYBOARD_PAUSE_US = 2000,
    KEYBOARD_TIMEOUT_MS = 2000,
};

struct driver {
    struct vm vm;
    struct screen_answer answer; /* with the size of the latest picture */
    off_t pixels_at;             /* in that */
    unsigned shifts;             /* a bit for each Shift that the caller holds down */
    bool has_unread_key;         /* the guest has left a key unread */
};

static int take_screenshot(struct driver *driver)
{
    char head[32] = "", *rest = head;

    if (vm_command(&driver->vm, "screendump",
                   json_pack("{ss}", "filename", fd_path(QEMU_FILE).text)) < 0)
        return -1;
    if (pread(driver->vm.screenshot_fd, head, sizeof head - 1, 0) < 0 || !text_after(head, "P6\n"))
        return fail("QEMU did not return a screenshot");

    unsigned long width = strtoul(head + 2, &rest, 10), height = strtoul(rest, &rest, 10);
    const char *pixels = text_after(rest, "\n255\n");
    if (!pixels || !width || !height || width > SCREEN_SIDE_MAX || height > SCREEN_SIDE_MAX)
        return fail("the guest's screen has %lu by %lu pixels, and a side may have up to %d", width,
                    height, SCREEN_SIDE_MAX);
    driver->answer.width = (uint32_t)width;
    driver->answer.height = (uint32_t)height;
    driver->pixels_at = pixels - head;
    return 0;
}

static int send_pixels(const struct driver *driver)
{
    size_t size = (size_t)driver->answer.width * driver->answer.height * PIXEL_BYTES;
    AUTO_FREE char *pixels = xalloc(size);

    if (pread(driver->vm.screenshot_fd, pixels, size, driver->pixels_at) != (ssize_t)size)
        return fail("QEMU gave only a part of the screen");
    return write_all(STDOUT_FILENO, pixels, size) < 0 ? fail_errno("cannot answer") : 0;
}

/* Takes `events`. */
static int send_events(struct driver *driver, json_t *events, useconds_t pause)
{
    if (vm_command(&driver->vm, "input-send-event", json_pack("{so}", "events", events)) < 0)
        return -1;
    usleep(pause);
    return 0;
}

/* The middle of that pixel, which every way of rounding brings back to it. */
static json_t *axis_event(const char *axis, uint32_t pixel, uint32_t side)
{
    return json_pack("{ss s{ss si}}", "type", "abs", "data", "axis", axis, "value",
                     (2 * MIN(pixel, side - 1) + 1) * AXIS_SPAN / (2 * side));
}

/* The guest may have changed its mode, and only a picture tells the size. */
static int move(struct driver *driver, const struct screen_command *request)
{
    if (take_screenshot(driver) < 0)
        return -1;
    return send_events(driver,
                       json_pack("[oo]", axis_event("x", request->x, driver->answer.width),
                                 axis_event("y", request->y, driver->answer.height)),
                       POINTER_PAUSE_US);
}

/* The tablet's wheel does not turn sideways. */
static int press_button(struct driver *driver, const struct screen_command *request)
{
    static const char *const names[] = {NULL, "left", "middle", "right", "wheel-up", "wheel-down"};

    if (!(driver->answer.is_done = request->code && request->code < COUNT(names)))
        return 0;
    return send_events(driver,
                       json_pack("[{ss s{ss sb}}]", "type", "btn", "data", "button",
                                 names[request->code], "down", request->is_down),
                       POINTER_PAUSE_US);
}

/*
 * The keyboard holds 16 bytes and drops the rest, so a busy guest would lose keys. The lowest bit
 * of its controller's status says that one is unread, and looking at it changes nothing. A guest
 * that reads no keys at all is waited for only once.
 */
static int await_keyboard(struct driver *driver)
{
    int64_t deadline =
        clock_ns() + (driver->has_unread_key ? 0 : KEYBOARD_TIMEOUT_MS) * (int64_t)NS_PER_MS;

    for (;; usleep(KEYBOARD_PAUSE_US)) {
        json_auto_t *reply = vm_query(&driver->vm, "human-monitor-command",
                                      json_pack("{ss}", "command-line", "i /b 0x64"));
        const char *status = strchr(json_string_value(reply) ?: "", '=');

        if (!reply)
            return -1;
        driver->has_unread_key = status && strtoul(status + 1, NULL, 16) & 1;
        if (!driver->has_unread_key || clock_ns() >= deadline)
            return 0;
    }
}

static int send_key(struct driver *driver, const char *name, bool is_down)
{
    if (send_events(driver,
                    json_pack("[{ss s{sb s{ss ss}}}]", "type", "key", "data", "down", is_down,
                              "key", "type", "qcode", "data", name),
                    KEYBOARD_PAUSE_US) < 0)
        return -1;
    return await_keyboard(driver);
}

static int press_key(struct driver *driver, const struct screen_command *request)
{
    struct qemu_key key = qemu_key_of(request->code);
    unsigned shift = text_is(key.name, "shift") ? 1 : text_is(key.name, "shift_r") ? 2 : 0;
    bool adds_shift = key.needs_shift && !driver->shifts, is_down = request->is_down;

    if (!(driver->answer.is_done = *key.name != '\0') || request->verb == SCREEN_CAN_TYPE)
        return 0;
    driver->shifts = is_down ? driver->shifts | shift : driver->shifts & ~shift;
    if ((adds_shift && is_down && send_key(driver, "shift", true) < 0) ||
        send_key(driver, key.name, is_down) < 0)
        return -1;
    return adds_shift && !is_down ? send_key(driver, "shift", false) : 0;
}

static int handle_request(struct driver *driver, const struct screen_command *request)
{
    driver->answer.is_done = true;
    switch (request->verb) {
    case SCREEN_SHOT:
        return take_screenshot(driver);
    case SCREEN_MOVE:
        return move(driver, request);
    case SCREEN_BUTTON:
        return press_button(driver, request);
    case SCREEN_KEY:
    case SCREEN_CAN_TYPE:
        return press_key(driver, request);
    default:
        return fail("the vm's driver received an unknown request %u", request->verb);
    }
}

static int answer(const struct driver *driver)
{
    return write_all(STDOUT_FILENO, &driver->answer, sizeof driver->answer) < 0
               ? fail_errno("cannot answer")
               : 0;
}

/* Returns 1 when stdin has ended. */
static int serve_request(struct driver *driver)
{
    struct screen_command request;

    if (fread(&request, sizeof request, 1, stdin) != 1)
        return 1;
    if (handle_request(driver, &request) < 0 || answer(driver) < 0)
        return -1;
    return request.verb == SCREEN_SHOT ? send_pixels(driver) : 0;
}

int main(void)
{
    struct driver driver = {{QEMU_CLOSED, -1}, {true}};
    int result = vm_start(&driver.vm) < 0 || take_screenshot(&driver) < 0 ? -1 : answer(&driver);

    setvbuf(stdin, NULL, _IONBF, 0); /* or poll would miss a request */
    while (result == 0) {
        struct pollfd waits[] = {{STDIN_FILENO, POLLIN}, {driver.vm.process.monitor, POLLIN}};

        if (poll(waits, COUNT(waits), -1) > 0)
            result = waits[1].revents ? vm_receive_event(&driver.vm) : serve_request(&driver);
    }
    if (result > 0 || driver.vm.is_off)
        return 0;
    fprintf(stderr, "%s\n", error_text()); /* whoever shows it says whose it is */
    return EXIT_ERROR;
}
