/*
 * Narrowing: what someone who may not write a policy can still take away from it. Pure.
 *
 *   {"allow": [HOST[:PORT], ...]}   only these stay reachable, and nothing else is asked about.
 *                                   Each must lie within an allow rule, whose terms it keeps,
 *                                   or within `egress: public`, which then covers no more.
 *                                   The operator can still grant more.
 *   {"deny": [HOST[:PORT], ...]}    more deny rules
 *   {"keep_logins": false}          no login is taken from the state folder, or stored there
 *   {"adjustable": true}            a client may replace `allow` and `deny` while the box runs.
 *                                   The policy keeps its rules, and the gateway applies those two.
 *
 * All hold for the run's tools too. Secrets stay: a box cannot bring one to a host that it cannot
 * reach, and it is being a secret that hides a value and scrubs it from replies.
 */
#pragma once

#include "policy/policy.h"

/* If it fails, the policy is as it was. */
int policy_narrow(struct policy *policy, const json_t *narrowing);

/* Whether `host` may be in `allow`. If not, there is an error. */
bool policy_can_leave(const struct policy *policy, json_t *host);

/* Fails unless `narrowing`, which has at most `allow` and `deny`, may replace the present one. */
int policy_check_adjustment(const struct policy *policy, const json_t *narrowing);

/* Fails if a narrowing has left `rule`, HOST[:PORT], out: the box may then not ask for it. */
int policy_check_narrowed(const struct policy *policy, const char *rule);
