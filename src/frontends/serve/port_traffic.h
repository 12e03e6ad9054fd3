/*
 * What the record has of a sandbox's ports: the action `port` before each is first dialled, and
 * then the action `traffic` with totals, at most once a minute. So no visitor can fill the record.
 */
#pragma once

#include "frontends/serve/sandbox.h"

void port_traffic_begin(struct sandbox *sandbox, unsigned port);

/* `what` is "requests", "refused", "bytes_in" or "bytes_out". */
void port_traffic_count(struct sandbox *sandbox, unsigned port, const char *what, size_t amount);

void port_traffic_record(struct sandbox *sandbox); /* the totals that are not recorded yet */
