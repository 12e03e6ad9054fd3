/* What is typed, on its way from its stream into the pty. */
#pragma once

#include "guest/mux/pty.h"

/* Takes what it can from `keys`. Returns true if it should be called again before long. */
bool keys_feed(struct pty *pty, struct buffer *keys);
