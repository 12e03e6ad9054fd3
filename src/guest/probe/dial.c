#include "guest/probe/dial.h"

#include "lib/base/scope.h"

#include <string.h>

#ifndef __wasi__
#include <resolv.h>

enum { TIMEOUT_S = 20 };

/* A static program cannot have getaddrinfo. The gateway's answer ends in its one address. */
bool dial_resolve(const char *host, struct ipv4 *address)
{
    unsigned char answer[NS_PACKETSZ];
    int length = res_query(host, ns_c_in, ns_t_a, answer, sizeof answer);

    if (length < NS_HFIXEDSZ || length > NS_PACKETSZ)
        return false;
    memcpy(address, answer + length - sizeof *address, sizeof *address);
    return true;
}

int dial_address(struct ipv4 address, int port)
{
    struct sockaddr_in server = {AF_INET, htons((uint16_t)port)};
    struct timeval timeout = {TIMEOUT_S};
    AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    memcpy(&server.sin_addr, &address, sizeof address);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (connect(fd, (struct sockaddr *)&server, sizeof server) < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    return take_fd(&fd);
}

#else
#define WASIX(name) __attribute__((import_module("wasix_32v1"), import_name(#name))) int name

enum { INET = 1, STREAM = 1, TCP = 6, ADDRESSES = 4 };

struct found {
    uint16_t family;
    uint8_t bytes[16];
};

struct probe_peer {
    uint16_t family, port;
    uint8_t bytes[16];
};

WASIX(resolve)(const char *host, size_t length, int port, struct found *, size_t, size_t *count);
WASIX(sock_open)(int family, int type, int protocol, int *fd);
WASIX(sock_connect)(int fd, const struct probe_peer *peer);

bool dial_resolve(const char *host, struct ipv4 *address)
{
    struct found found[ADDRESSES];
    size_t count = 0;

    resolve(host, strlen(host), 0, found, ADDRESSES, &count);
    for (size_t i = 0; i < count; i++)
        if ((uint8_t)found[i].family == INET)
            return memcpy(address, found[i].bytes, sizeof *address);
    return false;
}

int dial_address(struct ipv4 address, int port)
{
    struct probe_peer peer = {INET, (uint16_t)port};
    AUTO_FD int fd = -1;

    memcpy(peer.bytes, &address, sizeof address);
    errno = sock_open(INET, STREAM, TCP, &fd) ?: sock_connect(fd, &peer);
    return errno ? -1 : take_fd(&fd);
}
#endif
