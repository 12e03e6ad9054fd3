/*
 * Whether the server takes on more work, and what it tells a router of that. A box reserves its
 * limits whatever it uses, so the sum fits even if every box reaches them at once.
 */
#pragma once

#include "frontends/serve/config.h"
#include "frontends/serve/peer.h"
#include "lib/http/routed.h"

struct amounts admission_reserved(void);
double admission_load(void);

/* Fails with status 503 if the server is draining, or has no room for that much more. */
int admission_admit(struct peer *peer, struct amounts wanted);

/* Its two halves. `lacking` may be RESOURCE_COUNT. */
bool admission_is_open(void); /* it is not draining, and its disk is not full */
int admission_refuse(struct peer *peer, enum room_resource lacking);

int64_t admission_last_polled(void); /* when /load was last asked for, on the loop's clock */

/* `refuse`, if this server does not have what a request names. Another may have it. */
#define refuse_missing(peer, ...) \
    (admission_note_refusal(peer, "absent"), refuse(peer, __VA_ARGS__))

/* Sets that field, if the server has a name. */
void admission_note_refusal(struct peer *peer, const char *reason);

/* Routes */
int admission_show_load(struct peer *peer);
int admission_show_ready(struct peer *peer);
