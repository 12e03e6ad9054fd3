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

struct address_range {
    struct in6_addr base; /* with the bits after the prefix cleared */
    unsigned bits;        /* of 128, for IPv4 too */
};

/* Like "10.0.0.0/8", or one address. False if it is neither. */
bool range_parse(const char *text, struct address_range *range);

/* An IPv6 range holds no IPv4 address. */
bool range_holds(struct address_range outer, struct address_range inner);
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

/* The class of the smallest block that holds all of it. One that spans blocks counts as public. */
struct address_class range_classify(struct address_range range);

/* Whether any allow rule for a range can reach addresses of this class. */
bool range_can_open(struct address_class class);

/* The IPv4 address that a NAT64 address leads to, or else the address itself. */
struct in6_addr address_behind_nat64(struct in6_addr address);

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
 * dialled, whatever the protocol. Clients that guard against private addresses refuse every range
 * that IANA reserves, so this one is global: it lies in a block of the US Department of Defense.
 */
#define SYNTHETIC_RANGE "29.172.0.0/15"

/* For the box itself, its data broker and a guest's network. */
#define BOX_RANGE "198.18.0.0/15"
#define BOX_ADDRESS "198.18.0.1"
#define BOX_RESOLVER "127.0.0.53"
enum { SYNTHETIC_MAX = 100000 };

struct in6_addr synthetic_address(size_t number);
size_t synthetic_number(struct in6_addr address);   /* SYNTHETIC_MAX or more if it is none */
bool address_is_synthetic(struct in6_addr address); /* in the range, whether or not a name has it */
