/* The made-up address of each name that the box has asked for, and the way back. */
#pragma once

#include "lib/net/address.h"
#include "lib/net/host.h"

/* False when every address is taken. */
bool names_address(const char *host, struct in6_addr *address);

/* What the box means by an address: the name that has it, or else the address itself. */
struct endpoint names_target(struct in6_addr address, unsigned port);
