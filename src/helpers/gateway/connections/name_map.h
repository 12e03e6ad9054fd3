/* Maps each name that the box has looked up to its synthetic address, and back. */
#pragma once

#include "lib/net/address.h"
#include "lib/net/host.h"

/* False when every address is taken. */
bool name_map_address(const char *host, struct in6_addr *address);

/* What the box means by an address: the name that has it, or else the address itself. */
struct endpoint name_map_target(struct in6_addr address, unsigned port);
