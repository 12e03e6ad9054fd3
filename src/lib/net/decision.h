/* What the egress rules decide about one lookup, connection or request. All of this is pure. */
#pragma once

#include "lib/net/rules.h"

/* A lookup has no port, and a connection no method or path. */
struct attempt {
    const char *host;
    unsigned port;
    const char *method, *path;
    bool only_seems_to_read; /* a GET or the like, with a body or for a WebSocket */
    /* Each of its methods and operations must pass. With NULL, no `graphql` or `push` allows it. */
    const struct meaning *meaning;
};

/*
 * An attempt passes if any allow rule matches and no deny rule does. `egress: public` counts only
 * for a host and port that no allow rule covers, so it never undoes a narrow rule.
 */
struct rule_decision rules_decide(const struct rule_set *set, struct attempt attempt, time_t now);

/* For a request that the rules refuse: the rule that asks for approval instead, or NULL. */
const struct rule *rules_otherwise(const struct rule_set *set, struct attempt attempt,
                                   struct rule_decision decision, time_t now);

/* What the rules need to know of a request's meaning. The methods are those in its body. */
enum { NEEDS_GRAPHQL = 1, NEEDS_PUSH = 2, NEEDS_METHODS = 4 };
unsigned rules_needs(const struct rules *rules, struct attempt attempt);

/*
 * The flags of all allow rules that match an attempt, whether or not they let it pass. A query that
 * `graphql` allows counts as a GET. A push that `push` allows needs no yes for other rules.
 */
struct rule_flags {
    bool confirm, untrusted, harmless;
};
struct rule_flags rules_flags(const struct rules *allow, struct attempt attempt, time_t now);
