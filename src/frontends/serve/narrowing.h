/* What a client asks of a sandbox's network, in the terms of policy/narrow.h. Pure. */
#pragma once

#include "lib/base/json.h"

/* To ask for the internet or for all traffic is to ask for all that the template allows. */
int narrowing_from_request(json_t *request, json_t **narrowing);
int narrowing_from_update(json_t *request, json_t **narrowing); /* the body of updateNetwork */

/*
 * Changes a request so that it gets no more than an earlier sandbox did, which had this `network`
 * from its client, and this narrowing.
 */
int narrowing_inherit(json_t *request, json_t *network, const json_t *narrowing);
