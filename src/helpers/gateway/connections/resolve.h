/* Looks up allowed names with the host's own resolver, without blocking. */
#pragma once

#include "lib/net/address.h"

enum { ADDRESSES_MAX = 8 };

struct addresses {
    struct in6_addr items[ADDRESSES_MAX];
    size_t count;
};

int resolve_open(void);

/*
 * Returns 1 with the addresses, -1 with an error, or 0 if the lookup is under way. Every task is
 * woken when it ends.
 */
int resolve(const char *host, struct addresses *found);

/* Wakes every task. Any thread may call it. */
void resolve_wake(void);

/* The class of an address, where one of this machine's own counts as private. */
struct address_class resolve_class(struct in6_addr address);
