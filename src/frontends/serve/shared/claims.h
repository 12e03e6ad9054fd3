/*
 * Which server has a box that was moved. claims/ID/ in the shared store has empty objects, whose
 * TIME is that of the box's manifest. Only those of the latest move count.
 *
 *   offer.TIME.TENANT         from the server that has left the box
 *   bid.TIME.SERVER.SECONDS   from each server that wants it, with when it asked
 *   won.TIME.SERVER           from the server that has it
 *
 * A server writes its bid and then lists the folder, and has won if it sees no other. Of two
 * servers, the one that lists later sees both bids, so they cannot both win. If both see both, the
 * one whose prefix sorts first lists again, and the other withdraws. The bid of a server that has
 * died expires.
 */
#pragma once

#include "frontends/serve/registration.h"
#include "frontends/serve/shared/objects.h"

struct box_claim {
    int64_t time; /* 0 if there is no offer */
    char tenant[65];
    char winner[ID_PREFIX_DIGITS + 1];
    bool has_rival;  /* another server's bid stands */
    bool must_yield; /* to one of those */
};

int claim_read(const char *id, struct box_claim *claim);
int claim_offer(const char *id, int64_t time, const struct tenant *tenant);

/* Updates `claim`, which then has this server, another or none as its winner. */
int claim_bid(const char *id, struct box_claim *claim);

/* Removes the claims that no server needs. `waiting` has the ids of boxes in the store as keys. */
int claims_sweep(const json_t *waiting);
