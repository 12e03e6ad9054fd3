/* The phases of an inspected connection. Each request on it becomes an exchange. */
#pragma once

#include "helpers/gateway/connections/connection.h"

enum progress connection_serve_http(struct connection *connection);
void connection_free_http(struct connection *connection);
