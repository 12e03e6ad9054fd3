/* What a new sandbox and a fork share. */
#pragma once

#include "frontends/serve/snapshots.h"

/* Counts one more sandbox toward the quotas of the request's tenant, or fails. */
int creation_charge(struct peer *peer, bool is_new); /* or else it starts again on its files */

/* Returns 1 once it has started, and 0 until then. */
int creation_await(struct peer *peer, const struct sandbox *sandbox);

/* Starts its timeout, and writes its note. From then on it outlasts the server. */
int creation_hand_over(struct peer *peer, struct sandbox *sandbox);

/* It ends if it was not handed over. */
void creation_drop(struct sandbox *sandbox);
