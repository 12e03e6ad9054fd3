/* What a client asks of a sandbox's network, in the terms of policy/narrow.h. Pure. */
#pragma once

#include "lib/base/json.h"

/* To ask for the internet or for all traffic is to ask for all that the template allows. */
int narrowing_from_request(json_t *request, json_t **narrowing);
int narrowing_from_update(json_t *request, json_t **narrowing); /* the body of updateNetwork */
