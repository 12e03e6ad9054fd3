/* The supervisor's part in logins: it opens the kept ones, and hands them to the gateway. */
#pragma once

#include "lib/base/json.h"
#include "policy/policy.h"
#include "state/state.h"

/* Fails if a kept login of that name cannot be this policy's. */
int logins_check(const struct state *state, const struct logins *logins);

/* The logins as helpers/gateway/secrets/login.c reads them. */
json_t *logins_describe(const struct logins *logins, int64_t started_ns, const json_t *described);

int logins_send(const struct state *state, const struct logins *logins, int channel);
