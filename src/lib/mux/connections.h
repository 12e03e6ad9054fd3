/*
 * Connections that share one transport, each in a pair of streams. One side offers a connection,
 * and the other takes it when the FRAME_CONNECT arrives.
 */
#pragma once

#include "lib/mux/streams.h"

/* Of those from `least` on. CONNECTIONS_MAX if all are in use. */
int connection_first_free(const struct mux *mux, int least);

/* Takes a socket that does not block, or -1. The connection `number` must be free. */
void connection_offer(struct mux *mux, int number, int socket);

/* Returns a socket that is joined to the one offered. Fails unless `number` is below `most`. */
int connection_take(struct mux *mux, int number, int most);

/* These are for a connection that was taken. The first is the stream that comes from its offerer.
 */
struct stream *connection_sink(struct mux *mux, int number);
bool connection_is_answerable(const struct mux *mux, int number);  /* the offerer still reads */
void connection_redirect(struct mux *mux, int number, int socket); /* its streams get copies */

/* Tells the mux client on `socket` why no server will answer it. */
void connection_refuse(int socket, const char *why);
