#include "lib/http/listener.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/address.h"
#include "lib/net/host.h"

#include <sys/stat.h>
#include <sys/un.h>

enum { SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC };

/* Whether the socket was left behind by a server that was killed. */
static bool is_stale(const struct sockaddr_un *address)
{
    AUTO_FD int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    struct stat status;

    return lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
           connect(probe, (const struct sockaddr *)address, sizeof *address) < 0 &&
           errno == ECONNREFUSED;
}

static int bind_unix(const char *path, struct http_listener *listener)
{
    struct sockaddr_un address = {AF_UNIX};

    if (!*path || strlen(path) >= sizeof address.sun_path)
        return fail("the path of a socket must be 1 to %zu bytes long",
                    sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    if (is_stale(&address))
        unlink(path);
    listener->fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    listener->path = xstrdup(path);

    mode_t mask = umask(0117);
    int result = bind(listener->fd, (struct sockaddr *)&address, sizeof address);
    umask(mask);
    return result < 0 ? fail_errno("cannot make the socket") : 0;
}

static int parse_address(const char *address_spec, union socket_address *parsed)
{
    const char *colon = strrchr(address_spec, ':'), *digits = colon ? colon + 1 : address_spec;
    bool in_brackets = colon && *address_spec == '[' && colon[-1] == ']';
    AUTO_FREE char *host = colon ? xstrndup(address_spec + in_brackets,
                                            (size_t)(colon - address_spec - 2 * in_brackets))
                                 : NULL;
    unsigned long port = strtoul(digits, NULL, 10);
    struct in6_addr address;

    if (!*digits || digits[strspn(digits, "0123456789")] || port > PORT_MAX ||
        !address_parse(!host || text_is(host, LOCALHOST) ? "127.0.0.1" : host, &address))
        return fail("write PORT, ADDRESS:PORT or unix:PATH, such as " DEFAULT_LISTEN);
    *parsed = socket_address(address, (unsigned)port);
    return 0;
}

static int bind_tcp(const char *address_spec, struct http_listener *listener)
{
    union socket_address address;
    socklen_t size = sizeof address;

    if (parse_address(address_spec, &address) < 0)
        return -1;
    listener->fd = socket(address.any.sa_family, SOCKET_TYPE, 0);
    if (setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(listener->fd, &address.any, size) < 0 ||
        getsockname(listener->fd, &address.any, &size) < 0)
        return fail_errno("cannot use that address; choose another with --listen");

    struct in6_addr host = socket_address_host(&address);
    listener->is_on_loopback = address_within(host, "127.0.0.0/8") || IN6_IS_ADDR_LOOPBACK(&host);
    listener->port = socket_address_port(&address);
    listener->url =
        xformat("http://%s", endpoint_text(address_text(host).text, listener->port).text);
    return 0;
}

int listener_open(const char *address_spec, struct http_listener *listener)
{
    const char *path = text_after(address_spec, "unix:");

    if ((path ? bind_unix(path, listener) : bind_tcp(address_spec, listener)) < 0)
        return fail_context("%s", address_spec);
    return listen(listener->fd, SOMAXCONN) < 0 ? fail_errno("cannot listen on %s", address_spec)
                                               : 0;
}
