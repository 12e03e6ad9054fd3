/* What the supervisor tells the gateway once, at its start. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/certificate.h"
#include "lib/net/proxy.h"
#include "lib/net/rules.h"
#include "lib/proto/gateway_counters.h"

#include <sys/types.h>

struct gateway_config {
    struct rulebook rules;
    struct rules named; /* the allow rules as the policy has them, whatever is granted or revoked */
    struct rules sites;
    struct strv pass_cookies;
    bool asks;
    bool is_tools, has_ask_socket; /* the box; the second, that it has motte-ask */
    char *after_untrusted;
    uint64_t upload_bytes, run_upload_bytes; /* UINT64_MAX for no limit */
    struct run_totals *run;
    struct box_tally *box;
    struct authority authority;
    char *roots;                           /* PEM: more to trust upstream */
    struct proxy plain_proxy, other_proxy; /* for plain HTTP, and for all else */
    char *no_proxy;
    uid_t uid; /* whom root's gateway becomes; else 0 */
    gid_t gid;
};

extern struct gateway_config config;

/* Also gives the broker its secrets. */
/* Takes the descriptors of a GATEWAY_CONFIG. */
int config_read(const int files[]);
