#include "frontends/browser/person_input.h"

#include "frontends/browser/chromium.h"
#include "frontends/browser/frontend.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <ctype.h>

enum { DOUBLE_CLICK_MS = 500, DOUBLE_CLICK_PIXELS = 4, NOTCH_PIXELS = 100 };
enum { KEYSYM_TAB = 0xff09, KEYSYM_RETURN = 0xff0d, KEYSYM_ESCAPE = 0xff1b };
enum { KEYSYM_F1 = 0xffbe, KEYSYM_F12 = 0xffc9, KEY_CODE_F1 = 112 };

static const struct devtools_key {
    const char *name;
    int keysym;
    int code; /* as Windows numbers them */
} named_keys[] = {
    {"Backspace", 0xff08, 8},      {"Tab", KEYSYM_TAB, 9},     {"Enter", KEYSYM_RETURN, 13},
    {"Escape", KEYSYM_ESCAPE, 27}, {"PageUp", 0xff55, 33},     {"PageDown", 0xff56, 34},
    {"End", 0xff57, 35},           {"Home", 0xff50, 36},       {"ArrowLeft", 0xff51, 37},
    {"ArrowUp", 0xff52, 38},       {"ArrowRight", 0xff53, 39}, {"ArrowDown", 0xff54, 40},
    {"Insert", 0xff63, 45},        {"Delete", 0xffff, 46},
};

/* The protocols number buttons and modifiers alike. */
static void send_mouse(const struct tab *tab, const struct live_screen *live, const char *type,
                       json_t *more)
{
    json_t *params = json_pack("{ss si si si}", "type", type, "x", live->x, "y", live->y, "buttons",
                               (int)live->buttons);

    json_object_update_new(params, more);
    chromium_ask(tab->session.text, "Input.dispatchMouseEvent", params);
}

static int count_clicks(const struct live_screen *live, bool is_press)
{
    static int count, x, y;
    static int64_t until;

    if (!is_press)
        return count;
    if (clock_ns() > until || abs(live->x - x) + abs(live->y - y) > DOUBLE_CLICK_PIXELS)
        count = 0;
    x = live->x;
    y = live->y;
    until = frontend_deadline(DOUBLE_CLICK_MS);
    return ++count;
}

static void send_pointer(const struct tab *tab, const struct live_screen *before,
                         const struct live_screen *after)
{
    static const char *const names[] = {"left", "right", "middle"};

    if (before->x != after->x || before->y != after->y)
        send_mouse(tab, after, "mouseMoved",
                   json_pack("{ss si}", "button", before->buttons & LIVE_LEFT ? "left" : "none",
                             "buttons", (int)before->buttons));
    for (size_t i = 0; i < COUNT(names); i++) {
        bool is_press = after->buttons & 1U << i;

        if ((before->buttons ^ after->buttons) & 1U << i)
            send_mouse(tab, after, is_press ? "mousePressed" : "mouseReleased",
                       json_pack("{ss si}", "button", names[i], "clickCount",
                                 count_clicks(after, is_press)));
    }
}

static void press(const struct tab *tab, const char *key, int code, int modifiers, const char *text)
{
    for (int is_down = 1; is_down >= 0; is_down--)
        chromium_ask(tab->session.text, "Input.dispatchKeyEvent",
                     json_pack("{ss so si si so*}", "type", is_down ? "keyDown" : "keyUp", "key",
                               json_bytes(key), "windowsVirtualKeyCode", code, "modifiers",
                               modifiers, "text", is_down && text ? json_bytes(text) : NULL));
}

static int code_of(char character)
{
    return isalnum((unsigned char)character) || character == ' ' ? toupper(character) : 0;
}

static void send_key(const struct tab *tab, int keysym, int modifiers)
{
    char character[] = {(char)keysym, '\0'};

    if (tab->dialog) {
        if (keysym == KEYSYM_RETURN || keysym == KEYSYM_ESCAPE)
            chromium_ask(tab->session.text, "Page.handleJavaScriptDialog",
                         json_pack("{sb}", "accept", keysym == KEYSYM_RETURN));
    } else if (keysym >= ' ' && keysym <= '~') {
        press(tab, character, code_of(*character), modifiers,
              modifiers & ~LIVE_SHIFT ? NULL : character);
    } else if (keysym >= KEYSYM_F1 && keysym <= KEYSYM_F12) {
        AUTO_FREE char *name = xformat("F%d", keysym - KEYSYM_F1 + 1);

        press(tab, name, KEY_CODE_F1 + keysym - KEYSYM_F1, modifiers, NULL);
    } else {
        for (const struct devtools_key *key = named_keys; key < named_keys + COUNT(named_keys);
             key++)
            if (key->keysym == keysym)
                press(tab, key->name, key->code, modifiers, keysym == KEYSYM_RETURN ? "\r" : NULL);
    }
}

/* One character is a key, since pages listen for those. More is a paste. */
static void send_text(const struct tab *tab, const char *text)
{
    if (text_is(text, "\n") || text_is(text, "\t"))
        send_key(tab, *text == '\n' ? KEYSYM_RETURN : KEYSYM_TAB, 0);
    else if (tab->dialog || !*text)
        return;
    else if (text_decode(text, strlen(text), &(uint32_t){0}) == strlen(text))
        press(tab, text, code_of(*text), 0, text);
    else
        chromium_ask(tab->session.text, "Input.insertText",
                     json_pack("{so}", "text", json_bytes(text)));
}

void person_input_send(const struct tab *tab, const struct live_screen *before,
                       const struct live_screen *after, const struct message *request)
{
    send_pointer(tab, before, after);
    if (request->type == LIVE_SCROLL)
        send_mouse(tab, after, "mouseWheel",
                   json_pack("{si si}", "deltaX", request->value * NOTCH_PIXELS, "deltaY",
                             request->extra * NOTCH_PIXELS));
    else if (request->type == LIVE_KEY)
        send_key(tab, request->value, request->extra);
    else if (request->type == LIVE_TEXT)
        send_text(tab, request->text);
}
