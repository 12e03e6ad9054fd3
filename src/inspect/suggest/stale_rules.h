/* How an allowlist has aged: notes on a valid policy, by kind. */
#pragma once

#include "policy/policy.h"
#include "state/state.h"

/* The most urgent first. */
enum stale_kind {
    STALE_EXPIRED,
    STALE_EXPIRING,
    STALE_SHARED,
    STALE_SHADOWED,
    STALE_DENIED,
    STALE_SURPRISING,
    STALE_INSPECTED,
    STALE_UNRESOLVED,
    STALE_UNUSED,
    STALE_OWNERLESS,
    STALE_KINDS
};

/* All zeroes is empty. */
struct stale_rules {
    struct strv notes[STALE_KINDS]; /* "PLACE: RULE (detail)", not yet escaped */
    bool is_list_missing;           /* there are wildcards, and no Public Suffix List */
};

#define AUTO_STALE_RULES SCOPED(stale_rules_free)

void stale_rules_find(struct stale_rules *stale, const struct policy *policy, time_t now);
void stale_rules_find_unused(struct stale_rules *stale, const struct rules *rules,
                             const struct state *state);
int stale_rules_find_unresolved(struct stale_rules *stale,
                                const struct rules *rules); /* this one asks the DNS */
void stale_rules_free(struct stale_rules *stale);

/* Says the notes, and returns their number. Without `all`, a long list of minor ones is cut. */
size_t stale_rules_say(const struct stale_rules *stale, bool all);
