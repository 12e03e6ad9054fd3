/*
 * The phases of an inspected connection. One request at a time is read, judged and rebuilt; then
 * its body goes up while its response comes down. Upstream is dialled only for one that may pass.
 */
#pragma once

#include "helpers/gateway/connection.h"

enum progress exchange_start(struct connection *connection);
void exchange_free(struct exchange *exchange);
