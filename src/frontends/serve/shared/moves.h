/* Moving a saved box to the shared store, and taking one from there. */
#pragma once

#include "frontends/serve/shared/manifest_list.h"

/* Once it has succeeded, the box is no longer in the state folder. */
int move_out(const struct tenant *tenant, const char *id);

/*
 * For a server that was killed, or lost the store, while it offered a box. Returns 1 if the box is
 * still this server's, and 0 if it is not.
 */
int move_settle(const char *id);

/*
 * Adds to `result` what is known of the box: its `holder`, with its `note` if that is this server;
 * or `is_busy`; or `lacks_room`, if it waits and does not fit beside `reserved`; or nothing. It
 * takes no box if `reserved` is NULL.
 */
int move_in(const char *id, const struct amounts *reserved, json_t *result);

/* Whether a box has waited for longer than its tenant's keep_paused. */
bool move_has_expired(const struct tenant *tenant, const char *manifest_name);
