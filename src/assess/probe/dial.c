#include "assess/probe/dial.h"

#include "base/scope.h"

#include <arpa/inet.h>
#include <resolv.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { PATIENCE_S = 20, HEAD_MAX = 1024 };

int dial_address(int type, in_addr_t address, int port)
{
    struct sockaddr_in server = {AF_INET, htons((uint16_t)port), {address}};
    struct timeval patience = {PATIENCE_S};
    AUTO_FD int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    return connect(fd, (struct sockaddr *)&server, sizeof server) < 0 ? -1 : take_fd(&fd);
}

/* A static program cannot have getaddrinfo. The gateway's answer ends in its one address. */
int dial_name(const char *host, int port)
{
    unsigned char answer[NS_PACKETSZ];
    int length =
        getenv(PROBE_MAY_RESOLVE) ? res_query(host, ns_c_in, ns_t_a, answer, sizeof answer) : -1;
    in_addr_t address;

    if (length < NS_HFIXEDSZ || length > NS_PACKETSZ) {
        errno = EHOSTUNREACH;
        return -1;
    }
    memcpy(&address, answer + length - sizeof address, sizeof address);
    return dial_address(SOCK_STREAM, address, port);
}

const char *proxy_for(const char *scheme)
{
    bool is_plain = strcmp(scheme, "http") == 0;

    return getenv(is_plain ? "http_proxy" : "https_proxy")
               ?: getenv(is_plain ? "HTTP_PROXY" : "HTTPS_PROXY");
}

/* The gateway is on the loopback, so only the port is wanted. */
int dial_proxy(const char *url)
{
    const char *port = strrchr(url, ':');

    return dial_address(SOCK_STREAM, htonl(INADDR_LOOPBACK),
                        port ? (int)strtol(port + 1, NULL, 10) : 0);
}

int dial_tunnel(const char *host, int port)
{
    if (!proxy_for("https"))
        return dial_name(host, port);

    AUTO_FD int fd = dial_proxy(proxy_for("https"));
    char head[HEAD_MAX] = "";

    if (fd < 0)
        return -1;
    dprintf(fd, "CONNECT %s:%d HTTP/1.1\r\nHost: %s:%d\r\n\r\n", host, port, host, port);
    for (size_t held = 0; held < sizeof head - 1 && !strstr(head, "\r\n\r\n"); held++)
        if (read(fd, head + held, 1) != 1)
            break;
    errno = ECONNREFUSED;
    return strstr(head, " 200") == head + strlen("HTTP/1.1") ? take_fd(&fd) : -1;
}
