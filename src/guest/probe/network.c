/* The steps that use TCP. They find the gateway as an ordinary client would. */
#include "guest/probe/dial.h"
#include "guest/probe/probe.h"
#include "lib/base/scope.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

static int connection = -1; /* the connection that `dial` has made */

/* Under Debian 12's gVisor, read(2) does not wait on a socket. */
static ssize_t receive(int fd, void *bytes, size_t room)
{
    return recv(fd, bytes, room, 0);
}

static bool step_tcp(const char *port)
{
    AUTO_FD int fd = dial_address((struct ipv4){{127, 0, 0, 1}}, number(port));

    return fd >= 0;
}

static int dial_name(const char *host, const char *port)
{
    struct ipv4 address;

    if (getenv(PROBE_MAY_RESOLVE) && dial_resolve(host, &address))
        return dial_address(address, number(port));
    errno = EHOSTUNREACH;
    return -1;
}

/* The gateway's is http://127.A.B.C:PORT, and no other is dialled. */
static int dial_proxy(const char *url)
{
    struct ipv4 address = {{127}};
    const char *rest = strstr(url, "//127.");

    errno = EINVAL;
    for (size_t i = 1; rest && i < sizeof address.bytes; i++)
        if ((rest = strchr(rest + 1, '.')))
            address.bytes[i] = (uint8_t)number(rest + 1);
    return rest && strchr(rest, ':') ? dial_address(address, number(strchr(rest, ':') + 1)) : -1;
}

/* METHOD HOST PORT PATH */
static bool step_http(char **words)
{
    const char *proxy = getenv("http_proxy") ?: getenv("HTTP_PROXY");
    const char *method = words[0], *host = words[1], *port = words[2], *path = words[3];
    int fd = proxy ? dial_proxy(proxy) : dial_name(host, port);

    if (fd < 0)
        return false;
    dprintf(fd, "%s ", method);
    if (proxy)
        dprintf(fd, "http://%s:%s", host, port);
    dprintf(fd, "%s HTTP/1.1\r\nHost: %s:%s\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
            path, host, port);
    read_answer_text(fd, receive);
    return strstr(answer_text, "HTTP/1.1 200") == answer_text;
}

/* HOST PORT. With the next two, it carries the TLS of motte-probe-web. */
static bool step_dial(char **words)
{
    const char *proxy = getenv("https_proxy") ?: getenv("HTTPS_PROXY");

    fd_close(&connection);
    connection = proxy ? dial_proxy(proxy) : dial_name(words[0], words[1]);
    if (connection < 0 || !proxy)
        return connection >= 0;
    dprintf(connection, "CONNECT %s:%s HTTP/1.1\r\nHost: %s:%s\r\n\r\n", words[0], words[1],
            words[0], words[1]);

    char head[PIECE_MAX] = "";
    for (size_t held = 0; held < sizeof head - 1 && !strstr(head, "\r\n\r\n"); held++)
        if (receive(connection, head + held, 1) != 1)
            return false;
    errno = ECONNREFUSED;
    return strstr(head, "HTTP/1.1 200") == head;
}

static bool step_send(const char *hex)
{
    uint8_t piece[PIECE_MAX];
    size_t length = from_hex(hex, piece);

    return write(connection, piece, length) == (ssize_t)length;
}

static bool step_receive(const char *unused __attribute__((unused)))
{
    uint8_t piece[PIECE_MAX];
    ssize_t length = receive(connection, piece, sizeof piece);

    if (length > 0)
        to_hex(piece, (size_t)length, answer_text);
    return length > 0;
}

const struct step network_steps[] = {
    {"tcp", step_tcp},   {"http", .take_rest = step_http}, {"dial", .take_rest = step_dial},
    {"send", step_send}, {"receive", step_receive},        {0},
};
