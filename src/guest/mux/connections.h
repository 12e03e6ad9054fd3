/*
 * Lines: connections that share a link, each in a pair of streams. One side offers them, and the
 * other takes each at its FRAME_CALL.
 */
#pragma once

#include "guest/mux/streams.h"

/* CONNECTIONS_MAX if all are in use. */
int connection_first_free(const struct mux *mux);

/* Takes a socket that does not block, or -1. A line must be free. */
void connection_offer(struct mux *mux, int socket);

/* Returns a socket that is joined to the one offered. Fails unless `number` is below `most`. */
int connection_take(struct mux *mux, int number, int most);

/* Tells a mux's outer side, on a socket, why it will have no inner one. */
void connection_refuse(int socket, const char *why);
