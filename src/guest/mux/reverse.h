/*
 * Reverse connections, by which motte-ask and the shims of tools reach the supervisor from behind a
 * boundary. Each is a mux of its own that runs the other way, in two streams of the first. The
 * caller is its client. Its server is a child of the launcher, which does what the caller would
 * have done in a plain container.
 */
#pragma once

#include "lib/mux/streams.h"

/* They have the numbers below this. The launcher offers its own connections from here on. */
enum { REVERSE_MAX = 32 };

/* Behind the boundary, for the first process. */
int reverse_listen(void);
bool reverse_has_room(const struct mux *mux);
void reverse_accept(struct mux *mux, int listener);

/* For the launcher, at a FRAME_CONNECT. */
int reverse_serve(struct mux *mux, int number);

/* For a caller: exits as the call does. Returns only if there is no boundary to cross. */
void reverse_call(const char *name, char **argv);
