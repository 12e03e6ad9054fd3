/* The secrets that go into a field of a request's body: passwords and one-time codes. */
#pragma once

#include "helpers/gateway/secrets/broker.h"

/* Whether the body must be here, whole, before the request is checked. */
bool password_needs_body(struct outbound to);

/* Adds to what broker_check has found. `body` is as much as has come. */
void password_check(struct outbound to, struct span body, struct finding *finding);

/* For a request that has passed. Changes `body`; false if a value cannot be put there after all. */
bool password_fill(struct outbound to, secret_bits used, struct buffer *body);
