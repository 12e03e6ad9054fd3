#include "boundary/process/socket_address.h"

#include "boundary/process/syscall_broker.h"
#include "lib/base/text.h"

#include <sys/param.h>

enum { FIRST_OPEN_PORT = 1024 };

int box_address_parse(const void *bytes, size_t length, const char *run_id,
                      struct box_address *address)
{
    size_t start = offsetof(struct sockaddr_un, sun_path), added = strlen(run_id);
    char *name = address->local.sun_path;

    if (length <= start || length > sizeof address->local)
        return -EINVAL;
    memcpy(memset(address, 0, sizeof *address), bytes, length);
    address->length = (socklen_t)length;
    if (address->local.sun_family == AF_INET || address->local.sun_family == AF_INET6)
        return 0;
    if (address->local.sun_family != AF_UNIX)
        return -EAFNOSUPPORT;
    if (*name)
        return 0;
    address->length = (socklen_t)MIN(length + added, sizeof address->local);
    memmove(name + added, name, address->length - start - added);
    /* NOLINTNEXTLINE(bugprone-not-null-terminated-result): an abstract name ends by its length */
    memcpy(name + 1, run_id, added);
    return 0;
}

static bool is_loopback_or_any(const union socket_address *place)
{
    struct in6_addr host = socket_address_host(place);

    return address_within(host, "127.0.0.0/8") || address_within(host, "0.0.0.0") ||
           IN6_IS_ADDR_LOOPBACK(&host) || IN6_IS_ADDR_UNSPECIFIED(&host);
}

int box_address_check_bind(const union socket_address *place)
{
    unsigned port = socket_address_port(place);

    if (!is_loopback_or_any(place))
        return -EADDRNOTAVAIL;
    return port && port < FIRST_OPEN_PORT ? -EACCES : 0;
}

enum box_route box_address_route(const union socket_address *place, const struct rules *allow)
{
    unsigned port = socket_address_port(place);
    struct endpoint target;

    if (host_parse(address_text(socket_address_host(place)).text, &target) < 0)
        target = (struct endpoint){LOCALHOST}; /* no host has such an address */
    if (text_is(target.host, PROXY_ADDRESS) && port == PROXY_PORT)
        return ROUTE_TO_PROXY;
    return is_loopback_or_any(place) && !rules_find(allow, target.host, port) ? ROUTE_WITHIN_BOX
                                                                              : ROUTE_TO_GATEWAY;
}
