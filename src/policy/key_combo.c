#include "policy/key_combo.h"

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

#include <ctype.h>

enum {
    KEY_BACKSPACE = 0xff08,
    KEY_TAB = 0xff09,
    KEY_RETURN = 0xff0d,
    KEY_ESCAPE = 0xff1b,
    KEY_KP_ENTER = 0xff8d,
    KEY_UNICODE = 0x1000000, /* plus a character past Latin-1 */
};

// clang-format off
static const struct named_key {
    uint32_t keysym;
    const char *names[4]; /* the first is the one that is shown */
} keys[] = {
    /* the modifiers, in the order of their bits */
    {0xffe3, {"ctrl", "control"}}, {0xffe9, {"alt"}}, {0xffe1, {"shift"}},
    {0xffeb, {"super", "win", "cmd"}},
    {KEY_RETURN, {"Return", "Enter"}}, {KEY_KP_ENTER, {"KP_Enter"}}, {KEY_TAB, {"Tab"}},
    {KEY_ESCAPE, {"Escape", "Esc"}}, {KEY_BACKSPACE, {"BackSpace"}},
    {' ', {"space"}}, {'+', {"plus"}}, {'-', {"minus"}},
    {0xffff, {"Delete", "Del"}}, {0xff63, {"Insert"}}, {0xff50, {"Home"}}, {0xff57, {"End"}},
    {0xff55, {"Page_Up", "PageUp", "Prior"}}, {0xff56, {"Page_Down", "PageDown", "Next"}},
    {0xff51, {"Left"}}, {0xff52, {"Up"}}, {0xff53, {"Right"}}, {0xff54, {"Down"}},
    {0xff67, {"Menu"}}, {0xff61, {"Print"}}, {0xff13, {"Pause"}},
    {0xffbe, {"F1"}}, {0xffbf, {"F2"}}, {0xffc0, {"F3"}}, {0xffc1, {"F4"}}, {0xffc2, {"F5"}},
    {0xffc3, {"F6"}}, {0xffc4, {"F7"}}, {0xffc5, {"F8"}}, {0xffc6, {"F9"}}, {0xffc7, {"F10"}},
    {0xffc8, {"F11"}}, {0xffc9, {"F12"}},
};

/* What a terminal, and many a text field, makes of these with ctrl. */
static const uint32_t controls[][2] = {
    {'m', KEY_RETURN}, {'j', KEY_RETURN}, {'i', KEY_TAB}, {'h', KEY_BACKSPACE}, {'[', KEY_ESCAPE},
};
// clang-format on

/* The two levels of a US keyboard, which is what every screen has. */
static const char shifted[] = "~!@#$%^&*()_+{}|:\"<>?", unshifted[] = "`1234567890-=[]\\;',./";

static const struct named_key *find_key(const char *name, size_t length)
{
    for (const struct named_key *key = keys; key < keys + COUNT(keys); key++)
        for (const char *const *its = key->names; *its; its++)
            if (strlen(*its) == length && strncasecmp(*its, name, length) == 0)
                return key;
    return NULL;
}

int key_combo_parse(const char *text, struct key_combo *key_combo)
{
    const char *rest = text;
    const struct named_key *key;
    unsigned modifiers = 0;

    for (const char *plus; *rest && (plus = strchr(rest + 1, '+')); rest = plus + 1) {
        if (!(key = find_key(rest, (size_t)(plus - rest))) || key >= keys + MODIFIERS)
            return fail("'%.64s' is not a key combination: only ctrl, alt, shift or super can come "
                        "before a +",
                        text);
        modifiers |= 1U << (key - keys);
    }
    if ((key = find_key(rest, strlen(rest))))
        *key_combo = (struct key_combo){modifiers, key->keysym};
    else if (*rest >= ' ' && *rest <= '~' && !rest[1])
        *key_combo = (struct key_combo){modifiers, (uint32_t)(modifiers ? tolower(*rest) : *rest)};
    else
        return fail("'%.64s' is not a key: give one ASCII character, or a name such as Return, "
                    "Tab, Escape, space, BackSpace, Delete, Left, Page_Up or F5, as in ctrl+s",
                    text);
    return 0;
}

int key_combo_parse_modifiers(const char *text, unsigned *modifiers)
{
    struct key_combo parsed;

    if (key_combo_parse(text, &parsed) == 0)
        for (unsigned i = 0; i < MODIFIERS; i++)
            if (parsed.keysym == keys[i].keysym) {
                *modifiers = parsed.modifiers | 1U << i;
                return 0;
            }
    return fail("'%.64s' cannot be held: give ctrl, alt, shift or super, or several as in "
                "ctrl+shift",
                text);
}

bool key_combo_for_character(uint32_t character, struct key_combo *key_combo)
{
    *key_combo = (struct key_combo){.keysym = character == '\n'   ? KEY_RETURN
                                              : character == '\t' ? KEY_TAB
                                              : character > 0xff  ? KEY_UNICODE + character
                                                                  : character};
    return key_combo->keysym >= 0xa0 || (character >= ' ' && character <= '~');
}

char *key_combo_text(struct key_combo key_combo)
{
    AUTO_STRV struct strv parts = {0};
    char letter[] = {(char)key_combo.keysym, '\0'};
    const char *name = letter;

    for (size_t i = 0; i < COUNT(keys); i++) {
        if (i < MODIFIERS && key_combo.modifiers & 1U << i)
            strv_add(&parts, *keys[i].names);
        if (keys[i].keysym == key_combo.keysym)
            name = *keys[i].names;
    }
    if (key_combo.keysym != NO_KEY)
        strv_add(&parts, name);
    return strv_join(&parts, "+");
}

/* As the keys that go down: A is shift+a. */
static struct key_combo normalize(struct key_combo key_combo)
{
    int ascii = key_combo.keysym <= '~' ? (int)key_combo.keysym : 'a';
    const char *upper = strchr(shifted, ascii);

    if (upper || isupper(ascii))
        return (struct key_combo){key_combo.modifiers | MOD_SHIFT,
                                  (uint32_t)(upper ? unshifted[upper - shifted] : tolower(ascii))};
    return key_combo.keysym == KEY_KP_ENTER ? (struct key_combo){key_combo.modifiers, KEY_RETURN}
                                            : key_combo;
}

bool key_combo_covers(struct key_combo listed, struct key_combo pressed)
{
    listed = normalize(listed);
    pressed = normalize(pressed);
    /* Toolkits overlook a modifier that a binding does not name. */
    if (listed.modifiers & ~pressed.modifiers)
        return false;
    for (size_t i = 0; i < COUNT(controls); i++)
        if (pressed.modifiers & MOD_CTRL && pressed.keysym == controls[i][0] &&
            listed.keysym == controls[i][1])
            return true;
    for (size_t i = 0; i < MODIFIERS; i++)
        if (pressed.modifiers & 1U << i && listed.keysym == keys[i].keysym)
            return true;
    return listed.keysym == pressed.keysym;
}

uint32_t key_combo_modifier_key(unsigned number)
{
    return keys[number].keysym;
}
