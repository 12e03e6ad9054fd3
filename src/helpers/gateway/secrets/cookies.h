/*
 * On a listed site, and on any host of a secret or a login, the gateway keeps the cookies that may
 * be a session. So the box can use a session, but can neither read it nor bring someone else's.
 */
#pragma once

#include "helpers/gateway/secrets/broker.h"

bool cookies_are_kept(const struct endpoint *target);

/* Whether the gateway writes the Cookie header that goes there, in place of the box's. */
bool cookies_are_written(const struct endpoint *target);

/* Adds to what broker_check has found. */
void cookies_check(struct outbound to, struct finding *finding);
void cookies_add_field(struct outbound to, struct http *head);

/* Keeps a Set-Cookie of the response to that request. False if it should go on to the box. */
bool cookies_keep(struct outbound to, const char *header);
