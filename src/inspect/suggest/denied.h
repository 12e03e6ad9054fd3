/*
 * What a run was denied, gathered from its events: destinations that a rule would open, and remarks
 * on the rest. Each kind has a bound of its own, so a flood of one cannot crowd out another.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/net/rules.h"

enum { DENIED_TARGETS_MAX = 100, DENIED_METHODS_MAX = 16, DENIED_PATHS_MAX = 16, REMARKS_MAX = 40 };

#define DENIED_QUERY "GraphQL" /* stands for the methods of a GraphQL query */

struct denied_requests {
    char *method;      /* or DENIED_QUERY */
    struct strv paths; /* as sent; one more than DENIED_PATHS_MAX means too many to list */
    char *folder;      /* that holds them all, with no final slash */
};

struct denied_target {
    struct endpoint target;
    time_t when;
    bool unlisted, new_port; /* no rule had the host; or none had this port of it */
    bool used_http;          /* even if no request of those is fit for a rule */
    bool is_private;         /* its rule lacks `private` */
    bool needs_tunnel;       /* its client or its server cannot work with inspection */
    struct denied_requests requests[DENIED_METHODS_MAX];
    size_t method_count;
};

enum remark_kind { REMARK_FLAGGED, REMARK_OTHER, REMARK_LOOKUP, REMARK_KINDS };

/* All zeroes is empty. */
struct denied_summary {
    struct rule_set book; /* that the run had */
    json_t *tools;        /* as the policy had them, or NULL */
    struct denied_target *items;
    size_t count;
    /* Tables of {what, why, hint, count}, not yet escaped. */
    json_t *remarks[REMARK_KINDS];
    json_t *dialled;            /* a set of hosts */
    json_t *expired;            /* the same, for those with a request that nobody answered */
    bool all_flagged;           /* more hosts were flagged than can be remembered */
    uint64_t denied;            /* events */
    uint64_t left_out, omitted; /* attempts past these bounds, and past the record's */
};

#define AUTO_DENIED SCOPED(denied_free)

/* Takes each event of a record in turn. */
void denied_add(struct denied_summary *summary, const json_t *event);
void denied_free(struct denied_summary *summary);

bool denied_is_flagged(const struct denied_summary *summary, const char *host);
