/* Opening the way to a destination for a box that is running. All return as grants_give does. */
#pragma once

#include "supervisor/session.h"

/* Opens the listeners that a rule will need. */
int network_grant_listeners(struct session *session, const char *rule);

/* Under `egress: ask`, for a place that the box is about to dial. It allows nothing. */
int network_expect(struct session *session, const union socket_address *place);

/* Replaces the allow rules. Once it returns, nothing passes by one that has gone. */
int network_set_rules(struct session *session, const json_t *rules);
