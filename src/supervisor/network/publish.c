#include "supervisor/network/publish.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/net/address.h"

#include <sys/epoll.h>

static int listen_on(struct publisher *publisher, struct in6_addr address, unsigned port)
{
    union socket_address place = socket_address(address, port);
    AUTO_FD int fd = socket(place.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct epoll_event event = {EPOLLIN, {.u64 = (uint64_t)port << 32 | (uint32_t)fd}};

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &place.any, sizeof place) < 0 || listen(fd, SOMAXCONN) < 0 ||
        epoll_ctl(publisher->poller, EPOLL_CTL_ADD, fd, &event) < 0)
        return -1;
    publisher->listeners = xgrow(publisher->listeners, publisher->count, sizeof fd);
    publisher->listeners[publisher->count++] = take_fd(&fd);
    return 0;
}

int publisher_open(struct publisher *publisher, const struct strv *ports)
{
    if (ports->count && (publisher->poller = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return fail_errno("cannot publish ports");
    STRV_FOREACH (text, ports) {
        unsigned port = (unsigned)strtoul(text, NULL, 10);

        /* A host need not have IPv6. */
        if (listen_on(publisher, address_from_v4(&(uint32_t){htonl(INADDR_LOOPBACK)}), port) < 0 ||
            (listen_on(publisher, in6addr_loopback, port) < 0 && errno == EADDRINUSE))
            return fail_errno("cannot publish port %u on the host's loopback", port);
    }
    return 0;
}

int publisher_accept(const struct publisher *publisher, unsigned *port)
{
    struct epoll_event event;

    if (epoll_wait(publisher->poller, &event, 1, 0) <= 0)
        return -1;
    *port = (unsigned)(event.data.u64 >> 32);
    return accept4((int)(uint32_t)event.data.u64, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

void publisher_close(struct publisher *publisher)
{
    while (publisher->count)
        close(publisher->listeners[--publisher->count]);
    free(take(&publisher->listeners));
    fd_close(&publisher->poller);
}
