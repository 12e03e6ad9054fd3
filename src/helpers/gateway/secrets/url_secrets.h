/* The secrets that go into a request's target: a parameter of its query, or a part of its path. */
#pragma once

#include "helpers/gateway/secrets/broker.h"

/* Checks the credentials in the query and the path. */
struct finding url_secrets_check(struct outbound to);

/* For a request that has passed: its target with the secrets in `used`; or NULL, for no change. */
char *url_secrets_fill(const struct http *request, secret_bits used);

/* Puts the placeholders back into a link in a response, so it can be followed. A new string. */
char *url_secrets_hide(const char *link);
