#include "supervisor/network/publish.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/net/address.h"
#include "policy/policy.h"
#include "state/run.h"

#include <sys/epoll.h>

enum { PICKS_MAX = 16 };

/* Sets `port` if it was 0. */
static int listen_on(const struct publisher *publisher, struct in6_addr address, unsigned *port)
{
    union socket_address place = socket_address(address, *port);
    AUTO_FD int fd = socket(place.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &place.any, sizeof place) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &place.any, &(socklen_t){sizeof place}) < 0 ||
        epoll_ctl(publisher->poller, EPOLL_CTL_ADD, fd,
                  &(struct epoll_event){EPOLLIN, {.fd = fd}}) < 0)
        return -1;
    *port = socket_address_port(&place);
    return take_fd(&fd);
}

/* A child that was just forked may still hold a copy, which would go on listening. */
static void close_port(const struct publisher *publisher, struct published_port *port)
{
    int saved = errno, *listeners[] = {&port->v4, &port->v6};

    for (size_t i = 0; i < COUNT(listeners); i++) {
        epoll_ctl(publisher->poller, EPOLL_CTL_DEL, *listeners[i], NULL);
        shutdown(*listeners[i], SHUT_RDWR);
        fd_close(listeners[i]);
    }
    errno = saved;
}

/* Nobody else may have the port over IPv6, or `localhost` would lead there. */
static int open_port(const struct publisher *publisher, struct published_port *port)
{
    port->v4 =
        listen_on(publisher, address_from_v4(&(uint32_t){htonl(INADDR_LOOPBACK)}), &port->map.host);
    if (port->v4 >= 0 &&
        ((port->v6 = listen_on(publisher, in6addr_loopback, &port->map.host)) >= 0 ||
         errno != EADDRINUSE))
        return 0;
    close_port(publisher, port);
    return -1;
}

/* It is only for `motte ps`, so a run goes on without it. */
static void write_list(const struct publisher *publisher)
{
    json_auto_t *list = json_pack("{si s[]}", "version", RUN_FORMAT, "ports");

    FOREACH (port, publisher)
        json_array_append_new(json_object_get(list, "ports"),
                              json_pack("{si si}", "host", port->map.host, "box", port->map.box));
    if (publisher->run_dir >= 0 &&
        (!publisher->count || json_write_at(publisher->run_dir, RUN_PORTS, list) < 0))
        unlinkat(publisher->run_dir, RUN_PORTS, 0);
}

int publisher_add(struct publisher *publisher, struct port_map *map)
{
    struct published_port port = {*map, -1, -1};

    if (publisher->count == PUBLISHED_MAX)
        return fail("at most %d ports can be published", PUBLISHED_MAX);
    if (publisher->poller < 0 && (publisher->poller = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return fail_errno("cannot publish ports");
    for (int picks = 1; open_port(publisher, &port) < 0; picks++, port.map = *map)
        if (map->host || picks == PICKS_MAX)
            return fail_errno("cannot publish port %s on the host's loopback%s",
                              port_map_text(*map).text,
                              map->host ? " (0:PORT picks a free one)" : "");
    publisher->items = xgrow(publisher->items, publisher->count, sizeof port);
    publisher->items[publisher->count++] = port;
    *map = port.map;
    write_list(publisher);
    return 0;
}

void publisher_remove(struct publisher *publisher, struct published_port *port)
{
    close_port(publisher, port);
    *port = publisher->items[--publisher->count];
    write_list(publisher);
}

struct published_port *publisher_find(const struct publisher *publisher, struct port_map named)
{
    for (struct published_port *port = publisher->items; port < publisher->items + publisher->count;
         port++)
        if ((!named.host || port->map.host == named.host) &&
            (!named.box || port->map.box == named.box))
            return port;
    return NULL;
}

int publisher_accept(const struct publisher *publisher, struct port_map *map)
{
    struct epoll_event event;

    if (epoll_wait(publisher->poller, &event, 1, 0) <= 0)
        return -1;
    FOREACH (port, publisher)
        if (port->v4 == event.data.fd || port->v6 == event.data.fd)
            *map = port->map;
    return accept4(event.data.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

void publisher_close(struct publisher *publisher)
{
    while (publisher->count > 1)
        close_port(publisher, &publisher->items[--publisher->count]);
    if (publisher->count)
        publisher_remove(publisher, publisher->items);
    free(take(&publisher->items));
    fd_close(&publisher->poller);
}
