/* The files in page/, which are built into the server. */
#pragma once

#include "lib/base/buffer.h"

/* Adds the whole response to a GET of `target`. */
void console_put_file(struct buffer *out, const char *target);
