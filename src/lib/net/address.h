/*
 * IP addresses, and which of them are private. IPv4 is always held in its mapped form, so one
 * address cannot be spelled in two ways. All of this is pure.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

/* Only the usual spellings: not 127.1, 0x7f000001 or a zone. */
bool address_parse(const char *text, struct in6_addr *address);
struct in6_addr address_from_v4(const void *four_bytes);
bool address_is_v4(struct in6_addr address);

struct address_text {
    char text[INET6_ADDRSTRLEN];
};
struct address_text address_text(struct in6_addr address);

/* `range` is like "10.0.0.0/8", or one address. False if it is neither. */
bool address_within(struct in6_addr address, const char *range);

enum reach {
    REACH_PUBLIC,
    REACH_PRIVATE, /* a name may lead there if its rule says `private` */
    REACH_SPECIAL, /* only a rule that spells the address out leads there */
    REACH_NONE,    /* no connection can be made to it */
};

struct address_class {
    enum reach reach;
    const char *name; /* "loopback", "link-local" */
};
struct address_class address_classify(struct in6_addr address);

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};
union socket_address socket_address(struct in6_addr address, unsigned port);
struct in6_addr socket_address_host(const union socket_address *place);
unsigned socket_address_port(const union socket_address *place);

/*
 * In a box each name has a numbered synthetic address. That is how the gateway knows which name was
 * dialled, whatever the protocol.
 */
#define SYNTHETIC_RANGE "198.18.0.0/15"
#define BOX_ADDRESS "198.18.0.1"
enum { SYNTHETIC_MAX = 100000 };

struct in6_addr synthetic_address(size_t number);
size_t synthetic_number(struct in6_addr address); /* SYNTHETIC_MAX or more if it is none */
