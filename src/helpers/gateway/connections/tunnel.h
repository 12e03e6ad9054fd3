/* A connection whose bytes pass untouched, from socket to socket through a pipe, with no copy. */
#pragma once

#include "helpers/gateway/connections/connection.h"

enum progress tunnel_start(struct connection *connection);
void tunnel_free(struct connection *connection);
