/*
 * Calls from behind the boundary: motte-ask, and the shims of tools. A call is a mux of its own
 * that goes the other way, in two streams of the first. The caller is its outer side. Its inner
 * side is a child of the launcher, which does what that caller would have done in a plain
 * container.
 */
#pragma once

#include "guest/mux/streams.h"

/* Behind the boundary, for the first process. */
int calls_listen(void);
bool calls_have_room(const struct mux *mux);
void calls_accept(struct mux *mux, int listener);

/* For the launcher, at a FRAME_CALL. */
int calls_serve_one(struct mux *mux, int number);

/* For a caller: ends this process as the call ends. Returns only if there is no boundary to cross.
 */
void calls_place(const char *name, char **argv);
