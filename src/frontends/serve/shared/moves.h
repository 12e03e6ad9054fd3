/* Moving a saved box to the shared store, and taking one from there. */
#pragma once

#include "frontends/serve/shared/manifest_list.h"

/* Once it has succeeded, the box is no longer in the state folder. */
int move_out(const struct tenant *tenant, const char *id);

/* Finishes or undoes the moves, either way, that a kill or a failure has cut short. */
int moves_settle(void);

struct claim_room {
    struct amounts reserved;
    uint64_t other_claims; /* under way here; each counts as a box like this one */
};

/*
 * Adds to `result` what is known of the box: its `holder`, with its `note` if that is this server;
 * or `is_busy`; or `lacks_room`, if it waits and does not fit; or nothing. With no `room`, it takes
 * only a box that this server has won already.
 */
int move_in(const char *id, const struct claim_room *room, json_t *result);

/* Whether a box has waited past its timeout, or its tenant's keep_paused. */
bool move_has_expired(const struct tenant *tenant, const char *manifest_name,
                      const json_t *manifest);
