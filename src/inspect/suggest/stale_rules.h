/* How an allowlist has aged: notes on a valid policy, by kind. */
#pragma once

#include "policy/policy.h"
#include "state/state.h"

/* The most urgent first. */
enum rot_kind {
    ROT_EXPIRED,
    ROT_EXPIRING,
    ROT_SHARED,
    ROT_SHADOWED,
    ROT_UNRESOLVED,
    ROT_UNUSED,
    ROT_OWNERLESS,
    ROT_KINDS
};

/* All zeroes is empty. */
struct rot {
    struct strv notes[ROT_KINDS]; /* "PLACE: RULE (detail)", not yet escaped */
    bool lacks_list;              /* there are wildcards, and no Public Suffix List */
};

#define AUTO_ROT SCOPED(rot_free)

void rot_find(struct rot *rot, const struct policy *policy, time_t now);
void rot_find_unused(struct rot *rot, const struct rules *rules, const struct state *state);
void rot_find_unresolved(struct rot *rot, const struct rules *rules); /* this one asks the DNS */
void rot_free(struct rot *rot);

/* Says the notes, and returns their number. Without `all`, a long list of mild ones is cut. */
size_t rot_say(const struct rot *rot, bool all);
