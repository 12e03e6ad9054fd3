#include "lib/net/address.h"

#include "lib/base/scope.h"

#include <arpa/inet.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { V4_AT = 12, V4_BYTES = 4, BITS = 128, V4_BITS = 32 };

static const uint32_t first_synthetic = 0x1dac0002; /* 29.172.0.2 */

// clang-format off
/* The first range that holds an address decides. From IANA's special-purpose registries. */
static const struct {
    const char *range;
    struct address_class class;
} ranges[] = {
    {"100.100.100.200", {REACH_SPECIAL, "cloud metadata"}},
    {"168.63.129.16",   {REACH_SPECIAL, "cloud metadata"}},
    {"fd00:ec2::/32",   {REACH_SPECIAL, "cloud metadata"}},
    {"fd20:ce::254",    {REACH_SPECIAL, "cloud metadata"}},

    {"0.0.0.0/8",       {REACH_NONE,    "unspecified"}},
    {"10.0.0.0/8",      {REACH_PRIVATE, "private"}},
    {"100.64.0.0/10",   {REACH_PRIVATE, "carrier-grade NAT"}},
    {"127.0.0.0/8",     {REACH_PRIVATE, "loopback"}},
    {"169.254.0.0/16",  {REACH_SPECIAL, "link-local"}},
    {"172.16.0.0/12",   {REACH_PRIVATE, "private"}},
    {"192.0.0.0/24",    {REACH_SPECIAL, "reserved"}},
    {"192.0.2.0/24",    {REACH_PRIVATE, "documentation"}},
    {"192.88.99.0/24",  {REACH_SPECIAL, "reserved"}},
    {"192.168.0.0/16",  {REACH_PRIVATE, "private"}},
    {"198.18.0.0/15",   {REACH_PRIVATE, "benchmarking"}},
    {"198.51.100.0/24", {REACH_PRIVATE, "documentation"}},
    {"203.0.113.0/24",  {REACH_PRIVATE, "documentation"}},
    {"224.0.0.0/4",     {REACH_NONE,    "multicast"}},
    {"255.255.255.255", {REACH_NONE,    "broadcast"}},
    {"240.0.0.0/4",     {REACH_SPECIAL, "reserved"}},
    {"0.0.0.0/0",       {REACH_PUBLIC,  "public"}},

    {"::",              {REACH_NONE,    "unspecified"}},
    {"::1",             {REACH_PRIVATE, "loopback"}},
    {"2001::/23",       {REACH_SPECIAL, "reserved"}}, /* Teredo is here */
    {"2001:db8::/32",   {REACH_PRIVATE, "documentation"}},
    {"2002::/16",       {REACH_SPECIAL, "6to4"}},
    {"3fff::/20",       {REACH_PRIVATE, "documentation"}},
    {"2000::/3",        {REACH_PUBLIC,  "public"}},
    {"fc00::/7",        {REACH_PRIVATE, "private"}},
    {"fe80::/10",       {REACH_NONE,    "link-local"}}, /* it would need a zone */
    {"ff00::/8",        {REACH_NONE,    "multicast"}},
};
// clang-format on

struct in6_addr address_from_v4(const void *four_bytes)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};

    memcpy(address.s6_addr + V4_AT, four_bytes, V4_BYTES);
    return address;
}

bool address_is_v4(struct in6_addr address)
{
    return IN6_IS_ADDR_V4MAPPED(&address);
}

bool address_parse(const char *text, struct in6_addr *address)
{
    struct in_addr v4;

    if (inet_pton(AF_INET, text, &v4) != 1)
        return inet_pton(AF_INET6, text, address) == 1;
    *address = address_from_v4(&v4);
    return true;
}

struct address_text address_text(struct in6_addr address)
{
    struct address_text result;
    bool v4 = address_is_v4(address);

    inet_ntop(v4 ? AF_INET : AF_INET6, address.s6_addr + (v4 ? V4_AT : 0), result.text,
              sizeof result.text);
    return result;
}

static struct in6_addr keep_prefix(struct in6_addr address, unsigned bits)
{
    for (size_t byte = bits / 8; byte < sizeof address; byte++)
        address.s6_addr[byte] &= (uint8_t)(byte == bits / 8 ? 0xff00 >> bits % 8 : 0);
    return address;
}

bool range_parse(const char *text, struct address_range *range)
{
    const char *slash = strchrnul(text, '/');
    size_t digits = *slash ? strspn(slash + 1, "0123456789") : 0;
    struct address_text first = {0};
    struct in6_addr base;

    if ((size_t)(slash - text) >= sizeof first.text ||
        (*slash && (!digits || digits > strlen("128") || slash[1 + digits])))
        return false;
    memcpy(first.text, text, (size_t)(slash - text));

    unsigned skipped = strchr(text, ':') ? 0 : BITS - V4_BITS;
    unsigned bits = *slash ? skipped + (unsigned)strtoul(slash + 1, NULL, 10) : BITS;
    if (!address_parse(first.text, &base) || bits > BITS ||
        (address_is_v4(base) && bits < BITS - V4_BITS))
        return false;
    *range = (struct address_range){keep_prefix(base, bits), bits};
    return true;
}

bool range_holds(struct address_range outer, struct address_range inner)
{
    struct in6_addr prefix = keep_prefix(inner.base, outer.bits);

    return outer.bits <= inner.bits && address_is_v4(outer.base) == address_is_v4(inner.base) &&
           IN6_ARE_ADDR_EQUAL(&prefix, &outer.base);
}

bool address_within(struct in6_addr address, const char *range)
{
    struct address_range outer;

    return range_parse(range, &outer) && range_holds(outer, (struct address_range){address, BITS});
}

struct in6_addr address_behind_nat64(struct in6_addr address)
{
    return address_within(address, "64:ff9b::/96") ? address_from_v4(address.s6_addr + V4_AT)
                                                   : address;
}

struct address_class range_classify(struct address_range range)
{
    struct address_range block;

    /* An IPv6-only network reaches IPv4 through NAT64, so the embedded address is what counts. */
    if (range.bits >= BITS - V4_BITS)
        range.base = address_behind_nat64(range.base);
    for (size_t i = 0; i < COUNT(ranges); i++)
        if (range_parse(ranges[i].range, &block) && range_holds(block, range))
            return ranges[i].class;
    return range.bits == BITS ? (struct address_class){REACH_SPECIAL, "reserved"}
                              : (struct address_class){REACH_PUBLIC, "public"};
}

struct address_class address_classify(struct in6_addr address)
{
    return range_classify((struct address_range){address, BITS});
}

bool range_can_open(struct address_class class)
{
    return class.reach <= REACH_PRIVATE && strcmp(class.name, "loopback") != 0;
}

union socket_address socket_address(struct in6_addr address, unsigned port)
{
    union socket_address place = {.v6 = {AF_INET6, htons((uint16_t)port)}};

    if (address_is_v4(address)) {
        place.v4.sin_family = AF_INET;
        memcpy(&place.v4.sin_addr, address.s6_addr + V4_AT, V4_BYTES);
    } else
        place.v6.sin6_addr = address;
    return place;
}

struct in6_addr socket_address_host(const union socket_address *place)
{
    return place->any.sa_family == AF_INET ? address_from_v4(&place->v4.sin_addr)
                                           : place->v6.sin6_addr;
}

unsigned socket_address_port(const union socket_address *place)
{
    return ntohs(place->v4.sin_port); /* both families keep it in the same place */
}

struct in6_addr synthetic_address(size_t number)
{
    return address_from_v4(&(uint32_t){htonl(first_synthetic + (uint32_t)number)});
}

size_t synthetic_number(struct in6_addr address)
{
    return address_is_v4(address) ? ntohl(address.s6_addr32[3]) - first_synthetic : SYNTHETIC_MAX;
}

bool address_is_synthetic(struct in6_addr address)
{
    return address_within(address, SYNTHETIC_RANGE);
}
