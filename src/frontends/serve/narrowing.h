/* What a request to create a sandbox asks of the network, in the terms of policy/narrow.h. Pure. */
#pragma once

#include "lib/base/json.h"

/*
 * Fails if it asks for what no template gives. The first version of the route has no way to leave
 * `allow_internet_access` out, so only with `is_explicit` does true count as asking.
 */
int narrowing_from_request(json_t *request, bool is_explicit, json_t **narrowing);
