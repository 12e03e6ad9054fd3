/* What the supervisor tells the gateway once, at its start. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/certificate.h"
#include "lib/net/proxy.h"
#include "lib/net/rules.h"
#include "lib/proto/gateway_counters.h"

#include <sys/types.h>

struct gateway_config {
    struct rule_set rules;
    struct rules sites;
    struct strv pass_cookies;
    bool asks;
    bool is_tool_box, has_ask_socket; /* the box is a tool's; it has motte-ask */
    bool box_trusts_ca;               /* else only what a rule or a secret needs is inspected */
    char *after_untrusted;
    uint64_t upload_bytes, run_upload_bytes; /* UINT64_MAX for no limit */
    struct run_totals *run;
    struct box_counters *box;
    struct authority authority;
    char *roots;                           /* PEM: more roots to trust upstream */
    struct proxy plain_proxy, other_proxy; /* for plain HTTP, and for all else */
    char *no_proxy;
    uid_t uid; /* the user that a gateway started by root becomes; else 0 */
    gid_t gid;
};

extern struct gateway_config config;

/* Takes the descriptors of a GATEWAY_CONFIG. Also gives the broker its secrets. */
int config_read(const int files[]);

/* Whether a destination is the upstream proxy, through which the box could reach any host. */
bool config_is_proxy(const char *host, unsigned port);
