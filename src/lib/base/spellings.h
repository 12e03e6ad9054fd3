/* The ways in which programs commonly write a secret. */
#pragma once

#include "lib/base/strv.h"

/* What no program escapes. */
#define UNESCAPED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."

enum { ESCAPE_BYTES_MAX = 10 };

/*
 * Adds those that `list` lacks: the secret as it is, in lower-case hexadecimal, and in both kinds
 * of Base64 at any alignment. None is shorter than it.
 */
void spellings_add(struct strv *list, const char *secret);

/*
 * How many of `bytes`, from the first, spell the secret with any mix of the escapes of URLs, JSON
 * and HTML; or 0. Each library escapes other characters, so no list could have them all.
 */
size_t spelling_escaped(const char *secret, const char *bytes, size_t length);
