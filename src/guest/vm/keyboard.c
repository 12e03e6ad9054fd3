#include "guest/vm/keyboard.h"

#include "lib/base/scope.h"

#include <stdio.h>

enum { KEYSYM_KP_0 = 0xffb0, KEYSYM_F1 = 0xffbe, FUNCTION_KEYS = 12 };

// clang-format off
/* Of ASCII, a keysym is the character. */
static const struct {
    uint32_t plain, shifted;
    const char *name;
} keys[] = {
    {' ', 0, "spc"}, {'`', '~', "grave_accent"}, {'-', '_', "minus"}, {'=', '+', "equal"},
    {'[', '{', "bracket_left"}, {']', '}', "bracket_right"}, {'\\', '|', "backslash"},
    {';', ':', "semicolon"}, {'\'', '"', "apostrophe"}, {',', '<', "comma"}, {'.', '>', "dot"},
    {'/', '?', "slash"},
    {0xff08, 0, "backspace"}, {0xff09, 0xfe20, "tab"}, {0xff0d, 0, "ret"}, {0xff13, 0, "pause"},
    {0xff14, 0, "scroll_lock"}, {0xff1b, 0, "esc"}, {0xff50, 0, "home"}, {0xff51, 0, "left"},
    {0xff52, 0, "up"}, {0xff53, 0, "right"}, {0xff54, 0, "down"}, {0xff55, 0, "pgup"},
    {0xff56, 0, "pgdn"}, {0xff57, 0, "end"}, {0xff61, 0, "print"}, {0xff63, 0, "insert"},
    {0xff67, 0, "compose"}, {0xff7f, 0, "num_lock"}, {0xffff, 0, "delete"},
    {0xff8d, 0, "kp_enter"}, {0xffaa, 0, "kp_multiply"}, {0xffab, 0, "kp_add"},
    {0xffad, 0, "kp_subtract"}, {0xffae, 0, "kp_decimal"}, {0xffaf, 0, "kp_divide"},
    {0xffe1, 0, "shift"}, {0xffe2, 0, "shift_r"}, {0xffe3, 0, "ctrl"}, {0xffe4, 0, "ctrl_r"},
    {0xffe5, 0, "caps_lock"}, {0xffe7, 0, "meta_l"}, {0xffe8, 0, "meta_r"}, {0xffe9, 0, "alt"},
    {0xffea, 0, "alt_r"}, {0xffeb, 0, "meta_l"}, {0xffec, 0, "meta_r"},
};
// clang-format on

/* These keys are named by their character. */
static const char plain[] = "abcdefghijklmnopqrstuvwxyz1234567890";
static const char shifted[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ!@#$%^&*()";

struct qemu_key qemu_key_of(uint32_t keysym)
{
    struct qemu_key key = {0};

    for (size_t i = 0; plain[i]; i++)
        if (keysym == (uint32_t)plain[i] || keysym == (uint32_t)shifted[i])
            return (struct qemu_key){{plain[i]}, keysym == (uint32_t)shifted[i]};
    if (keysym - KEYSYM_F1 < FUNCTION_KEYS)
        snprintf(key.name, sizeof key.name, "f%u", keysym - KEYSYM_F1 + 1);
    if (keysym - KEYSYM_KP_0 <= 9)
        snprintf(key.name, sizeof key.name, "kp_%u", keysym - KEYSYM_KP_0);
    for (size_t i = 0; keysym && i < COUNT(keys); i++)
        if (keysym == keys[i].plain || keysym == keys[i].shifted) {
            snprintf(key.name, sizeof key.name, "%s", keys[i].name);
            key.needs_shift = keysym == keys[i].shifted;
        }
    return key;
}
