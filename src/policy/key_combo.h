/*
 * A key and its modifiers, as a policy and an agent write them: Return, ctrl+s. The names are few
 * on purpose, so that all that can be pressed can be compared with what a policy marks.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MOD_CTRL = 1, MOD_ALT = 2, MOD_SHIFT = 4, MOD_SUPER = 8, MODIFIERS = 4 };

struct chord {
    unsigned modifiers;
    uint32_t keysym; /* as in X */
};

/* Letter case counts only in a letter that stands alone. */
int chord_parse(const char *text, struct chord *chord);

/* What types a character. False for a control character other than a newline and a tab. */
bool chord_for_character(uint32_t character, struct chord *chord);

/* The one way to write it, as a new string. It must be one that chord_parse gave. */
char *chord_text(struct chord chord);

/* Whether a program could take `pressed` for `mark`. */
bool chord_covers(struct chord mark, struct chord pressed);

/* The key of the modifier with the bit 1 << `number`. */
uint32_t chord_modifier_key(unsigned number);
