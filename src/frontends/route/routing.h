/*
 * Tries servers until one has answered a request. A request goes to another server only after one
 * has refused it, or if it cannot have had an effect.
 */
#pragma once

#include "frontends/route/caller.h"
#include "frontends/route/destination.h"

/* Or NULL with an error. */
struct routing *routing_begin(struct caller *caller, const struct route_destination *to);

enum progress routing_step(struct routing *routing); /* FINISHED once the client has its answer */
void routing_end(struct routing *routing);           /* which may be NULL */

/* Whether it is NULL, or waits to learn where a sandbox is, which anyone can make it do. */
bool routing_is_waiting(const struct routing *routing);

/* Every request that is still under way then fails. */
void routings_abort(void);
