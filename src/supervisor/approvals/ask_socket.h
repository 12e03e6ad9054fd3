/* Where the supervisor hears the box's motte-ask. All that can be done there is to ask. */
#pragma once

#include "supervisor/approvals/approvals.h"

int ask_socket_serve(struct session *session);
void ask_socket_reply(const struct session *session, const struct waiter *waiter, bool granted,
                      const char *words);
