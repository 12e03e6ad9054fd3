#include "helpers/gateway/connections/refusals.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/connections/name_map.h"
#include "helpers/gateway/report.h"
#include "lib/base/buffer.h"
#include "lib/net/decision.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>

enum { PACKET_START = 256, ICMP_HEADER_BYTES = 8, PORT_BYTES = 2 };

/* Steps over an IP header, and gives its destination. */
static struct in6_addr read_ip_header(struct reader *packet, bool v4)
{
    struct reader header = read_part(packet, v4 ? sizeof(struct ip) : sizeof(struct ip6_hdr));
    struct in6_addr destination = {0};

    if (header.overrun)
        return destination;
    if (!v4) {
        memcpy(&destination, header.at + offsetof(struct ip6_hdr, ip6_dst), sizeof destination);
        return destination;
    }
    read_part(packet, (size_t)(header.at[0] & 0xf) * 4 - sizeof(struct ip)); /* options */
    return address_from_v4(header.at + offsetof(struct ip, ip_dst));
}

bool refusals_read(int fd, int protocol)
{
    unsigned char bytes[PACKET_START];
    union socket_address sender = {0};
    ssize_t got = recvfrom(fd, bytes, sizeof bytes, 0, &sender.any, &(socklen_t){sizeof sender});

    if (got < 0)
        return false;

    /* A reset comes from the place that was dialled, and ICMP quotes the packet that went there. */
    struct reader packet = {bytes, (size_t)got};
    struct in6_addr address = socket_address_host(&sender);
    bool v4 = sender.any.sa_family == AF_INET, tcp = protocol == IPPROTO_TCP;
    if (v4)
        read_ip_header(&packet, v4);
    if (!tcp) {
        read_part(&packet, ICMP_HEADER_BYTES);
        address = read_ip_header(&packet, v4);
        read_part(&packet, PORT_BYTES);
    }

    struct endpoint target = name_map_target(address, (unsigned)read_number(&packet, PORT_BYTES));
    struct event event = {EVENT_CONNECT, target.host, target.port, .decision.reason = REASON_UDP};
    if (tcp)
        event.decision =
            rules_decide(&config.rules, (struct attempt){target.host, target.port}, time(NULL));
    if (!event.decision.reason) /* no listener could be opened there */
        event.decision = (struct rule_decision){target.port ? REASON_BUSY : REASON_MALFORMED};
    report(&event);
    return true;
}
