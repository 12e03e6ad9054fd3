/* Tells whether a connection over the loopback comes from a process of the server's own user. */
#pragma once

#include "lib/net/address.h"

/* Before the server is confined. If the kernel cannot tell, no connection counts as the user's. */
void local_user_open(int listener);

bool local_user_owns(const union socket_address *client);
