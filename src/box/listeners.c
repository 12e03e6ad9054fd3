#include "box/listeners.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/rtnetlink.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

enum { LOOPBACK_DEVICE = 1, RAW_BUFFER_BYTES = 4 << 20 };

/* The plan */

static struct in6_addr address_of(const char *text)
{
    struct in6_addr address = {0};

    address_parse(text, &address);
    return address;
}

static bool covers(const struct listener *listener, struct in6_addr address, unsigned port)
{
    struct in6_addr has = socket_address_host(&listener->place);
    bool has_all = !has.s6_addr32[3] && (!has.s6_addr32[0] || address_is_v4(has));

    return listener->type == SOCK_STREAM && socket_address_port(&listener->place) == port &&
           (has_all || IN6_ARE_ADDR_EQUAL(&has, &address));
}

bool listeners_hold_port(const struct listeners *listeners, unsigned port)
{
    FOREACH (listener, listeners)
        if (covers(listener, address_of("127.0.0.1"), port))
            return true;
    return false;
}

static void add_listener(struct listeners *listeners, int type, int protocol,
                         struct in6_addr address, unsigned port)
{
    struct listener listener = {type, protocol, socket_address(address, port), -1};

    FOREACH (other, listeners)
        if (type == SOCK_STREAM && covers(other, address, port))
            return;
    if (!address_is_v4(address) && !listeners->has_v6)
        return;
    listeners->items = xgrow(listeners->items, listeners->count, sizeof listener);
    listeners->items[listeners->count++] = listener;
}

static void listen_everywhere(struct listeners *listeners, unsigned port)
{
    add_listener(listeners, SOCK_STREAM, 0, address_of(listeners->has_v6 ? "::" : "0.0.0.0"), port);
}

void listeners_add_place(struct listeners *listeners, struct in6_addr address, unsigned port)
{
    add_listener(listeners, SOCK_STREAM, 0, address, port);
}

static bool has_many_addresses(const char *host)
{
    return host_is_wildcard(host) || host_is_range(host);
}

/* On one address where that will do, so that the box can still listen on its localhost there. */
void listeners_add_rule(struct listeners *listeners, const char *host, unsigned port,
                        struct in6_addr synthetic)
{
    if (!port || port_is_web(port)) {
        listen_everywhere(listeners, PORT_HTTP);
        listen_everywhere(listeners, PORT_HTTPS);
    } else if (has_many_addresses(host))
        listen_everywhere(listeners, port);
    else if (text_is(host, LOCALHOST)) {
        listeners_add_place(listeners, address_of("127.0.0.1"), port);
        listeners_add_place(listeners, address_of("::1"), port);
    } else
        listeners_add_place(listeners, host_is_address(host) ? address_of(host) : synthetic, port);
}

void listeners_add_name_server(struct listeners *listeners)
{
    listeners_add_place(listeners, address_of(BOX_RESOLVER), PORT_DNS);
}

int listeners_plan(struct listeners *listeners, const struct rules *allow, bool web)
{
    size_t others = 0;

    *listeners = (struct listeners){.has_v6 = access("/proc/sys/net/ipv6", F_OK) == 0};
    add_listener(listeners, SOCK_DGRAM, 0, address_of(BOX_RESOLVER), PORT_DNS);
    add_listener(listeners, SOCK_RAW, IPPROTO_TCP, address_of("0.0.0.0"), 0);
    add_listener(listeners, SOCK_RAW, IPPROTO_ICMP, address_of("0.0.0.0"), 0);
    add_listener(listeners, SOCK_RAW, IPPROTO_TCP, in6addr_any, 0);
    add_listener(listeners, SOCK_RAW, IPPROTO_ICMPV6, in6addr_any, 0);
    if (web)
        listeners_add_rule(listeners, "*", 0, in6addr_any);
    FOREACH (rule, allow) {
        if (rule->port && !port_is_web((unsigned)rule->port) && ++others > OTHER_PORTS_MAX)
            return fail("%s: at most %d rules can name a port other than 80 and 443", rule->place,
                        OTHER_PORTS_MAX);
        if (rule->port && has_many_addresses(rule->host))
            listen_everywhere(listeners, (unsigned)rule->port);
    }
    FOREACH (rule, allow)
        if (rule->port && !has_many_addresses(rule->host))
            listeners_add_rule(listeners, rule->host, (unsigned)rule->port,
                               synthetic_address(rules_number(allow, rule->host)));
    if (web)
        listeners_add_name_server(listeners);
    return 0;
}

void listeners_close(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++)
        fd_close(&listeners->items[i].fd);
}

void listeners_free(struct listeners *listeners)
{
    listeners_close(listeners);
    free(listeners->items);
    *listeners = (struct listeners){0};
}

/* Routes */

struct route_attribute {
    struct rtattr header;
    uint32_t value;
};

#define ATTRIBUTE(type, value)                        \
    {                                                 \
        {sizeof(struct route_attribute), type}, value \
    }
#define REQUEST(body, type, flags)                                 \
    {                                                              \
        sizeof(body), type, NLM_F_REQUEST | NLM_F_CREATE | (flags) \
    }

/*
 * The box has an address of its own, or programs would take it to be offline. A kernel with IPv6
 * switched off refuses the last route, and nothing is lost by that.
 */
static int make_every_address_local(void)
{
    uint32_t own = inet_addr(BOX_ADDRESS);
    struct {
        struct {
            struct nlmsghdr header;
            struct ifaddrmsg body;
            struct route_attribute local;
        } address;
        struct {
            struct nlmsghdr header;
            struct rtmsg body;
            struct route_attribute device, source;
        } v4;
        struct {
            struct nlmsghdr header;
            struct rtmsg body;
            struct route_attribute device;
        } v6;
    } requests = {
        {REQUEST(requests.address, RTM_NEWADDR, 0),
         {AF_INET, .ifa_prefixlen = 32, .ifa_index = LOOPBACK_DEVICE},
         ATTRIBUTE(IFA_LOCAL, own)},
        {REQUEST(requests.v4, RTM_NEWROUTE, NLM_F_ACK),
         {AF_INET, .rtm_table = RT_TABLE_LOCAL, .rtm_scope = RT_SCOPE_HOST, .rtm_type = RTN_LOCAL},
         ATTRIBUTE(RTA_OIF, LOOPBACK_DEVICE),
         ATTRIBUTE(RTA_PREFSRC, own)},
        {REQUEST(requests.v6, RTM_NEWROUTE, 0),
         {AF_INET6, .rtm_table = RT_TABLE_LOCAL, .rtm_type = RTN_LOCAL},
         ATTRIBUTE(RTA_OIF, LOOPBACK_DEVICE)},
    };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } first_answer;
    AUTO_FD int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

    if (kernel < 0 || send(kernel, &requests, sizeof requests, 0) < 0 ||
        recv(kernel, &first_answer, sizeof first_answer, 0) < 0)
        return -1;
    if (first_answer.outcome.error)
        errno = -first_answer.outcome.error;
    return first_answer.outcome.error ? -1 : 0;
}

/* Sockets */

/*
 * A raw socket gets only the kernel's refusals, of connections to anything but the box's own
 * addresses: a reset that answers a SYN, or "port unreachable". The second word of either is zero.
 */
static int filter_refusals(const struct listener *listener)
{
    enum {
        FLAGS_AT = 13,
        SOURCE_AT = 12,
        V6_SOURCE_AT = 8,
        QUOTED_AT = 8 + 16,
        V6_QUOTED_AT = 8 + 24
    };
    bool v4 = listener->place.any.sa_family == AF_INET, tcp = listener->protocol == IPPROTO_TCP;
    uint32_t start = v4 ? sizeof(struct ip) : 0, own = v4 ? ntohl(inet_addr(BOX_ADDRESS)) : 0;
    uint32_t destination_at = tcp ? (uint32_t)SKF_NET_OFF + (v4 ? SOURCE_AT : V6_SOURCE_AT)
                                  : start + (v4 ? QUOTED_AT : V6_QUOTED_AT);
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, start + (tcp ? FLAGS_AT : 0)),
        BPF_JUMP(BPF_JMP | BPF_JEQ,
                 tcp  ? TH_RST | TH_ACK
                 : v4 ? ICMP_DEST_UNREACH
                      : ICMP6_DST_UNREACH,
                 0, 7),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, start + 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 0, 5),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, destination_at),
        BPF_JUMP(BPF_JMP | BPF_JEQ, own, 3, 0),
        BPF_STMT(BPF_ALU | BPF_RSH, v4 ? 24 : 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, v4 ? IN_LOOPBACKNET : 0, 1, 0),
        BPF_STMT(BPF_RET, UINT16_MAX),
        BPF_STMT(BPF_RET, 0),
    };

    setsockopt(listener->fd, SOL_SOCKET, SO_RCVBUF, &(int){RAW_BUFFER_BYTES}, sizeof(int));
    return setsockopt(listener->fd, SOL_SOCKET, SO_ATTACH_FILTER,
                      &(struct sock_fprog){COUNT(steps), steps}, sizeof(struct sock_fprog));
}

int listener_bind(struct listener *listener)
{
    listener->fd = socket(listener->place.any.sa_family,
                          listener->type | SOCK_NONBLOCK | SOCK_CLOEXEC, listener->protocol);
    if (listener->fd < 0)
        return -1;
    if (listener->type == SOCK_RAW)
        return filter_refusals(listener);
    if (setsockopt(listener->fd, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int)) < 0 ||
        bind(listener->fd, &listener->place.any, sizeof listener->place) < 0)
        return -1;
    return listener->type == SOCK_STREAM ? listen(listener->fd, SOMAXCONN) : 0;
}

int listeners_open(struct listeners *listeners)
{
    if (make_every_address_local() < 0)
        return -1;
    for (size_t i = 0; i < listeners->count; i++)
        if (listener_bind(&listeners->items[i]) < 0)
            return -1;
    return 0;
}
