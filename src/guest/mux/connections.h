/*
 * Lines: connections that share a link, each in a pair of lanes. One side offers them, and the
 * other takes each at its FRAME_CALL.
 */
#pragma once

#include "guest/mux/streams.h"

/* LINES_MAX if all are in use. */
int line_first_free(const struct lanes *lanes);

/* Takes a socket that does not block, or -1. A line must be free. */
void line_offer(struct lanes *lanes, int socket);

/* Returns a socket that is joined to the one offered. Fails unless `number` is below `most`. */
int line_take(struct lanes *lanes, int number, int most);

/* Tells a ferry's outer side, on a socket, why it will have no inner one. */
void line_refuse(int socket, const char *why);
