/*
 * Whether a new rule is the answer to a denied event. Each of these gives NULL if it is, and else
 * what to do instead. What passes them is fit to stand in a policy. All of this is pure.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/net/rules.h"

/* By the reason, the host and the port. A lookup alone never calls for a rule. */
const char *hint_for_destination(const json_t *event, const struct rule_set *book);

/* By the method and the path, of an event that has them. */
const char *hint_for_request(const json_t *event, const struct rule_set *book);

/* Whether a request should get a rule with `graphql`, because a plain one would allow mutations. */
bool hint_is_graphql(const json_t *event);

/* For a denied lookup of SRV or TXT records, as a new string; else NULL. */
char *hint_for_records(const json_t *event);

/* The rule that let a name be resolved, if it can be written out again; else NULL. */
const struct rule *hint_original_rule(const struct rule_set *book, const char *host, unsigned port,
                                      time_t when);

/* The rule that says how to reach a host, by `address` or `private`, on any port; or NULL. */
const struct rule *hint_route_rule(const struct rule_set *book, const char *host, time_t when);

/* Whether an attempt has failed in a way that `tunnel` or `network.ca` is for. */
bool hint_is_tls_failure(const json_t *event);
