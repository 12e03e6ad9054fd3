/* The supervisor's part in logins: it opens the kept ones, and hands them to the gateway. */
#pragma once

#include "lib/base/json.h"

struct session;

/* Fails if a kept login of that name cannot be this policy's. */
int logins_check(const struct session *session);

/* The logins as helpers/gateway/login.c reads them. */
json_t *logins_describe(const struct session *session, const json_t *described);

int logins_send(const struct session *session, int channel);
