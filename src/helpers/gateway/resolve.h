/* Looking allowed names up with the host's own resolver, without waiting for it. */
#pragma once

#include "lib/net/address.h"

enum { ADDRESSES_MAX = 8 };

struct addresses {
    struct in6_addr items[ADDRESSES_MAX];
    size_t count;
};

int resolve_open(void);

/* 1 with the addresses, -1 with an error, or 0: every task is woken when it is worth asking again.
 */
int resolve(const char *host, struct addresses *found);

/* The class of an address, where one of this machine's own counts as private. */
struct address_class resolve_class(struct in6_addr address);
