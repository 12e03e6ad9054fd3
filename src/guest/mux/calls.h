/*
 * Calls from behind the wall: motte-ask, and the stand-ins of tools. A call is a ferry of its own
 * that goes the other way, in two lanes of the first. The caller is its outer side. Its inner side
 * is a child of the launcher, which does what that caller would have done in a plain container.
 */
#pragma once

#include "guest/mux/streams.h"

/* Behind the wall, for the first process. */
int calls_listen(void);
bool calls_have_room(const struct lanes *lanes);
void calls_accept(struct lanes *lanes, int listener);

/* For the launcher, at a FRAME_CALL. */
int calls_serve_one(struct lanes *lanes, int number);

/* For a caller: ends this process as the call ends. Returns only if there is no wall to cross. */
void calls_place(const char *name, char **argv);
