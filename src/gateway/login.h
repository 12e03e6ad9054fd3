/*
 * Logins: the secrets that go into a field of a form or into a cookie, and the sessions that they
 * bring. On their hosts the gateway keeps the cookies, so the box can use a login and cannot take
 * it.
 */
#pragma once

#include "gateway/broker.h"

/* One request, to a host that may or may not have a login. */
struct outbound {
    const struct endpoint *target;
    const struct http *request;
    bool secure;
};

/* Whether the body must be here, whole, before the request is judged. */
bool login_needs_body(struct outbound to);

/* Adds to what broker_check has found. `body` is as much as has come. */
void login_check(struct outbound to, struct span body, struct finding *finding);

/* For a request that has passed. Changes `body`; false if a value cannot be put there after all. */
bool login_fill(struct outbound to, uint64_t used, struct buffer *body);

/* Writes the one Cookie header that goes there, in place of the box's. */
void login_put_cookies(struct outbound to, struct buffer *out);

/* Takes in a response's cookies, before it is scrubbed. */
void login_hear(struct outbound to, const struct http *response);

/* Whether the policy lets the box have the cookie that starts this text. */
bool login_passes_cookie(const struct endpoint *target, const char *cookie);
