#include "lib/net/local_user.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

static int kernel = -1;
static union socket_address own;
static uid_t user;

void local_user_open(int listener)
{
    user = geteuid();
    if (getsockname(listener, &own.any, &(socklen_t){sizeof own}) == 0)
        kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

static void put_address(const union socket_address *place, __be16 *port, __be32 address[4])
{
    *port = htons((uint16_t)socket_address_port(place));
    if (place->any.sa_family == AF_INET)
        *address = place->v4.sin_addr.s_addr;
    else
        memcpy(address, &place->v6.sin6_addr, sizeof place->v6.sin6_addr);
}

/* A socket that has been closed has no owner, and the kernel then reports root's id. */
bool local_user_owns(const union socket_address *client)
{
    static uint32_t sequence;
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, ++sequence},
        {(uint8_t)own.any.sa_family, IPPROTO_TCP,
         .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct {
        struct nlmsghdr head;
        struct inet_diag_msg body;
    } reply;

    put_address(client, &request.body.id.idiag_sport, request.body.id.idiag_src);
    put_address(&own, &request.body.id.idiag_dport, request.body.id.idiag_dst);
    return send(kernel, &request, sizeof request, 0) == sizeof request &&
           recv(kernel, &reply, sizeof reply, 0) == sizeof reply &&
           reply.head.nlmsg_type == SOCK_DIAG_BY_FAMILY && reply.head.nlmsg_seq == sequence &&
           reply.body.idiag_state == TCP_ESTABLISHED && reply.body.idiag_inode &&
           reply.body.idiag_uid == user;
}
