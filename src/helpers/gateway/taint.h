/* When an attempt must wait for a person, and what the run has read that strangers wrote. */
#pragma once

#include "lib/net/rules.h"

/* Whether a destination is the upstream proxy, through which the box could reach any host. */
bool caution_is_proxy(const char *host, unsigned port);

/* Whether a destination that the rules have refused is asked about instead. */
bool caution_may_ask(const char *host, unsigned port, struct ruling ruling);

/* Before an allowed attempt goes on. True if what comes back is untrusted. */
bool caution_note_reading(struct attempt attempt);

/* For an allowed request: the cause to ask with, or NULL. It may set *reason to deny it outright.
 */
const char *caution_of_request(struct attempt attempt, bool writes_with_secret,
                               enum reason *reason);
