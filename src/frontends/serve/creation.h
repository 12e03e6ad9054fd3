/* What a new sandbox and a fork share. */
#pragma once

#include "frontends/serve/snapshots.h"

/*
 * Counts one more sandbox toward the quotas of the request's tenant, or fails, as it does if the
 * server has no room. One that is not new starts again on its files.
 */
int creation_charge(struct peer *peer, const struct box_template *template, bool is_new);

/* Returns 1 once it has started, and 0 until then. */
int creation_await(struct peer *peer, const struct sandbox *sandbox);

/* Starts its timeout, and writes its note. From then on it outlasts the server. */
int creation_hand_over(struct peer *peer, struct sandbox *sandbox);

/* It ends if it was not handed over. */
void creation_drop(struct sandbox *sandbox);
