/* The secrets that go into a request's target: a parameter of its query, or a part of its path. */
#pragma once

#include "helpers/gateway/broker.h"

/* What is to be said against the credentials there. */
struct finding target_check(struct outbound to);

/* For a request that has passed: its target with the secrets in `used`; or NULL, for no change. */
char *target_fill(const struct http *request, secret_bits used);

/* A link in a reply with the placeholders back in it, so that it can be followed. A new string. */
char *target_unfill(const char *link);
