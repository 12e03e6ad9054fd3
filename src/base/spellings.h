/* The ways in which programs commonly write a secret. */
#pragma once

#include "base/strv.h"

/*
 * Adds those that `list` lacks: the secret as it is, with the escapes of URLs, JSON and HTML, in
 * lower-case hexadecimal, and in both kinds of Base64 at any alignment. None is shorter than it.
 */
void spellings_add(struct strv *list, const char *secret);
