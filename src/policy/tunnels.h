/*
 * Where `tunnel: true` meets a part of the policy that must see requests. The gateway always
 * inspects such a connection. This only finds them, so that the user is told.
 */
#pragma once

#include "policy/policy.h"

/* Fails if `rule` asks for a tunnel that it could never get. `allow` is the list that it joins. */
int tunnel_check(const struct policy *policy, const struct rules *allow, const struct rule *rule);

/* Why some of the connections of such a rule are inspected all the same, as a new string; or NULL.
 */
char *tunnel_exception(const struct policy *policy, const struct rule *rule);
