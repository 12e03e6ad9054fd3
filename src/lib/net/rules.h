/* The egress rules, and the destinations that they cover. decision.h judges by them. Pure. */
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
    bool agent_only;            /* a deny rule that tools do not get */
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
    const struct rules *only; /* in the gateway: the hosts that an adjustable narrowing has left */
};

#define PUBLIC_ONLY "public_only" /* its key in a resolved policy */

#define NARROWING "narrowing" /* the key of an adjustable one (policy/narrow.h) */

/* Stands for the rule of an attempt that only `egress: public` allows. */
extern const struct rule public_rule;

/* The rule is valid until the next call. */
struct rule *rules_add(struct rules *rules);
struct rule *rules_add_copy(struct rules *rules, const struct rule *rule); /* from another list */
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

/* A deny rule with no port covers every port, and its range covers every address in it. */
bool rule_covers_to_deny(const struct rule *rule, const char *host, unsigned port);

/* Whether a narrowing to `only`, which is NULL for none, leaves it. A port of 0 stands for any. */
bool rules_leave(const struct rules *only, const char *host, unsigned port);

bool rule_has_operations(const struct rule *rule); /* `graphql` or `push` */
bool rule_allows_only_queries(const struct rule *rule);
bool rule_is_narrowed(const struct rule *rule);  /* by those, methods or paths */
bool rule_is_inspected(const struct rule *rule); /* narrowed, or it has `confirm` */
time_t rule_end(const struct rule *rule);        /* when it expires, or 0 */
bool rule_has_expired(const struct rule *rule, time_t now);
struct endpoint_text rule_text(const struct rule *rule);

struct rule_decision {
    enum reason reason;
    const struct rule *rule; /* that allowed, denied or has expired; else NULL */
};

/* Whether `egress: public` covers a host, wildcard or range, by its spelling alone. */
bool rules_open_to_public(const struct rule_set *set, const char *host, unsigned port);

/*
 * About a real lookup of SRV or TXT records. The box must have no choice of words in it, so a rule
 * must spell the name out, apart from the labels of a well-known service in front.
 */
struct rule_decision rules_decide_records(const struct rule_set *set, const char *name, bool is_srv,
                                          time_t now);

/* The part of an SRV query that a rule must spell out. */
const char *name_without_service(const char *name);

/* The deny rule that forbids dialling an address, whatever name led to it; or NULL. */
const struct rule *rules_deny_address(const struct rules *deny, struct in6_addr address,
                                      unsigned port);

/* How to reach a destination, by all the allow rules in force together. */
struct route {
    const char *address;
    bool private;
    bool is_listed;            /* by a rule other than for a range */
    bool narrowed;             /* a rule of either kind looks at requests */
    const struct rule *tunnel; /* one that has `tunnel`, or NULL */
};
struct route rules_route(const struct rule_set *set, const char *host, unsigned port, time_t now);

/* The number of the synthetic address of a name that an allow rule lists; else rules->count. */
size_t rules_number(const struct rules *rules, const char *host);
