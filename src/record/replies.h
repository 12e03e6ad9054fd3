/*
 * Joins each `reply` event to its request, for whatever shows a record. Events go in and come out
 * in their order, but a request holds back those after it, up to a limit, until it has its reply.
 * It then comes out with the member `replies`, an array. A reply that is too late for that comes
 * out by itself, with the member `request`. A `body` event is joined in the same way, as `body`.
 */
#pragma once

#include "lib/base/json.h"

/* All zeroes is empty. */
struct replies {
    json_t *held;    /* events, the oldest first */
    json_t *awaited; /* the requests that lack a reply, by their numbers */
};

void replies_add(struct replies *replies, const json_t *event);

/* A new reference, or NULL. No request from before `since`, in seconds since 1970, waits on. */
json_t *replies_next(struct replies *replies, double since);

void replies_free(struct replies *replies);
