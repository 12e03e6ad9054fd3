/* The egress rules, and what they decide about an attempt. All of this is pure. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/address.h"
#include "lib/net/host.h"
#include "lib/net/meaning.h"
#include "lib/net/reason.h"

#include <stdint.h>
#include <time.h>

struct rule {
    char *host;    /* as in struct endpoint, or a wildcard */
    uint64_t port; /* 0: to allow, 80 and 443; to deny, every port */
    char *address; /* to dial without resolving the name, or NULL */
    bool private;
    struct strv methods, paths; /* empty for any */
    struct strv graphql, push;  /* kinds of operation, or patterns for branches; at most one */
    struct strv confirm;        /* methods that need approval */
    bool confirms_rest;         /* `otherwise: confirm` */
    bool untrusted;             /* what comes back is untrusted content */
    bool harmless;              /* `writes: false` */
    bool tunnel;                /* TLS passes untouched, unless something must see its requests */
    char *owner;
    char *expires; /* its last day in UTC, as YYYY-MM-DD; or NULL */
    char *place;   /* where it was written, for messages */
};

struct rules {
    struct rule *items;
    size_t count;
};

struct rule_set {
    struct rules allow, deny;
    bool is_public;           /* `egress: public` */
    struct rules public_only; /* the part of that which a narrowing has left; empty for all */
    struct rules original;    /* in the gateway: the policy's allow rules, even if revoked */
};

#define PUBLIC_ONLY "public_only" /* its key in a resolved policy */

/* Stands for the rule of an attempt that only `egress: public` allows. */
extern const struct rule public_rule;

/* The rule is valid until the next call. */
struct rule *rules_add(struct rules *rules);
void rules_drop_last(struct rules *rules);
void rules_free(struct rules *rules);

/* Adds the rules of a list in a resolved policy. It fails if it has had to leave one out. */
int rules_read(const json_t *list, struct rules *rules);

/* The same for all of its `network`. This leaves `original` empty, and the next leaves it alone. */
int rule_set_read(const json_t *network, struct rule_set *set);
void rule_set_free(struct rule_set *set);

/*
 * Matches host and port as for an allow rule. A `port` of 0 stands for any. A range covers its
 * private addresses only if it has no others or says `private`, and never loopback or special ones.
 */
bool rule_covers(const struct rule *rule, const char *host, unsigned port);
const struct rule *rules_find(const struct rules *rules, const char *host, unsigned port);

bool rule_has_operations(const struct rule *rule); /* `graphql` or `push` */
bool rule_allows_only_queries(const struct rule *rule);
bool rule_is_narrowed(const struct rule *rule);  /* by those, methods or paths */
bool rule_is_inspected(const struct rule *rule); /* narrowed, or it has `confirm` */
time_t rule_end(const struct rule *rule);        /* when it expires, or 0 */
struct endpoint_text rule_text(const struct rule *rule);

/* A lookup has no port, and a connection no method or path. */
struct attempt {
    const char *host;
    unsigned port;
    const char *method, *path;
    bool only_seems_to_read; /* a GET or the like, with a body or for a WebSocket */
    /* Each of its methods and operations must pass. With NULL, no `graphql` or `push` allows it. */
    const struct meaning *meaning;
};

struct rule_decision {
    enum reason reason;
    const struct rule *rule; /* that allowed, denied or has expired; else NULL */
};

/* What the rules need to know of a request's meaning. The methods are those in its body. */
enum { NEEDS_GRAPHQL = 1, NEEDS_PUSH = 2, NEEDS_METHODS = 4 };
unsigned rules_needs(const struct rules *rules, struct attempt attempt);

/*
 * An attempt passes if any allow rule matches and no deny rule does. `egress: public` counts only
 * for a host and port that no allow rule covers, so it never undoes a narrow rule.
 */
struct rule_decision rules_decide(const struct rule_set *set, struct attempt attempt, time_t now);

/* Whether `egress: public` covers a host, by its spelling alone. It may be a wildcard or a range.
 */
bool rules_open_to_public(const struct rule_set *set, const char *host, unsigned port);

/*
 * About a real lookup of SRV or TXT records. The box must have no choice of words in it, so a rule
 * must spell the name out, apart from the labels of a well-known service in front.
 */
struct rule_decision rules_decide_records(const struct rule_set *set, const char *name, bool is_srv,
                                          time_t now);

/* The deny rule that forbids dialling an address, whatever name led to it; or NULL. */
const struct rule *rules_deny_address(const struct rules *deny, struct in6_addr address,
                                      unsigned port);

/* For a request that the rules refuse: the rule that asks for approval instead, or NULL. */
const struct rule *rules_otherwise(const struct rule_set *set, struct attempt attempt,
                                   struct rule_decision decision, time_t now);

/* How to reach a destination, by all the allow rules in force together. */
struct route {
    const char *address;
    bool private;
    bool is_listed;            /* by a rule other than for a range */
    bool narrowed;             /* a rule of either kind looks at requests */
    const struct rule *tunnel; /* one that has `tunnel`, or NULL */
};
struct route rules_route(const struct rule_set *set, const char *host, unsigned port, time_t now);

/*
 * The flags of all allow rules that match an attempt, whether or not they let it pass. A query that
 * `graphql` allows counts as a GET. A push that `push` allows is exempt from other rules'
 * `confirm`.
 */
struct rule_flags {
    bool confirm, untrusted, harmless;
};
struct rule_flags rules_flags(const struct rules *allow, struct attempt attempt, time_t now);

/* The number of the synthetic address of a name that an allow rule lists; else rules->count. */
size_t rules_number(const struct rules *rules, const char *host);
