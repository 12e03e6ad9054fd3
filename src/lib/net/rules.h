/* The rules of egress, and what they say of an attempt. All of this is pure. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/host.h"
#include "lib/net/reason.h"

#include <stdint.h>
#include <time.h>

struct rule {
    char *host;    /* as in struct endpoint, or a wildcard */
    uint64_t port; /* 0: to allow, 80 and 443; to deny, every port */
    char *address; /* to dial without resolving the name, or NULL */
    bool private;
    struct strv methods, paths; /* empty for any */
    struct strv confirm;        /* methods that wait for a person */
    bool confirms_rest;         /* `otherwise: confirm` */
    bool untrusted;             /* strangers write what comes back */
    bool harmless;              /* `writes: false` */
    char *owner;
    char *expires; /* its last day in UTC, as YYYY-MM-DD; or NULL */
    char *place;   /* where it was written, for messages */
};

struct rules {
    struct rule *items;
    size_t count;
};

#define RULES_FOREACH(item, list)                   \
    for (const struct rule *(item) = (list)->items; \
         (item) && (item) < (list)->items + (list)->count; (item)++)

struct rulebook {
    struct rules allow, deny;
};

/* The rule is valid until the next call. */
struct rule *rules_add(struct rules *rules);
void rules_drop_last(struct rules *rules);
void rules_free(struct rules *rules);

/* Adds the rules of a list in a resolved policy. It fails if it has had to leave one out. */
int rules_read(const json_t *list, struct rules *rules);

/* As an allow rule means its host and port. A `port` of 0 asks about any. */
bool rule_covers(const struct rule *rule, const char *host, unsigned port);
const struct rule *rules_find(const struct rules *rules, const char *host, unsigned port);

bool rule_is_narrowed(const struct rule *rule);  /* by methods or paths */
bool rule_is_inspected(const struct rule *rule); /* for that, or to confirm */
time_t rule_end(const struct rule *rule);        /* when it expires, or 0 */
struct endpoint_text rule_text(const struct rule *rule);

/* A lookup has no port, and a connection no method or path. */
struct attempt {
    const char *host;
    unsigned port;
    const char *method, *path;
    bool only_seems_to_read; /* a GET or the like, with a body or for a WebSocket */
};

struct ruling {
    enum reason reason;
    const struct rule *rule; /* that allowed, denied or has expired; else NULL */
};

/* An attempt passes if any allow rule matches and no deny rule does. */
struct ruling rules_judge(const struct rulebook *book, struct attempt attempt, time_t now);

/* For a request that `ruling` refuses: the rule by which a person is asked instead, or NULL. */
const struct rule *rules_otherwise(const struct rulebook *book, struct attempt attempt,
                                   struct ruling ruling, time_t now);

/* What the allow rules that are in force, together, say of the way to a destination. */
struct route {
    const char *address;
    bool private;
    bool narrowed; /* a rule of either kind looks at requests */
};
struct route rules_route(const struct rulebook *book, const char *host, unsigned port, time_t now);

/* What any allow rule that matches an attempt says of it, whether or not that rule lets it pass. */
struct caution {
    bool confirm, untrusted, harmless;
};
struct caution rules_caution(const struct rules *allow, struct attempt attempt);

/* The number of the made-up address of a name that an allow rule spells out; else rules->count. */
size_t rules_number(const struct rules *rules, const char *host);
