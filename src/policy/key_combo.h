/*
 * A key combination, as a policy and an agent write it: Return, ctrl+s. There are few names on
 * purpose, so that all that can be pressed can be compared with the keys that a policy lists.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MOD_CTRL = 1, MOD_ALT = 2, MOD_SHIFT = 4, MOD_SUPER = 8, MODIFIERS = 4 };

enum { NO_KEY = 0xffffff }; /* the keysym of modifiers that are held alone */

struct key_combo {
    unsigned modifiers;
    uint32_t keysym; /* as in X */
};

/* Letter case counts only in a letter that stands alone. */
int key_combo_parse(const char *text, struct key_combo *key_combo);

/* Only modifiers, as in ctrl+shift. */
int key_combo_parse_modifiers(const char *text, unsigned *modifiers);

/* What types a character. False for a control character other than a newline and a tab. */
bool key_combo_for_character(uint32_t character, struct key_combo *key_combo);

/* The canonical spelling, as a new string. The combination must be one that was parsed. */
char *key_combo_text(struct key_combo key_combo);

/* Whether a program could take `pressed` for `listed`. */
bool key_combo_covers(struct key_combo listed, struct key_combo pressed);

/* The key of the modifier with the bit 1 << `number`. */
uint32_t key_combo_modifier_key(unsigned number);
