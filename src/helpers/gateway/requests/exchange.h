/*
 * The phases of an inspected connection. One request at a time is read, checked and rebuilt; then
 * its body goes up while its response comes down. The server is dialled only for an allowed
 * request.
 */
#pragma once

#include "helpers/gateway/connections/connection.h"

enum progress exchange_start(struct connection *connection);
void exchange_free(struct exchange *exchange);
