#include "helpers/gateway/connections/listeners.h"

#include "helpers/gateway/connections/connection.h"
#include "helpers/gateway/connections/dns_server.h"
#include "helpers/gateway/connections/refusals.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"

#include <linux/sock_diag.h>

enum { SERVED_IN_A_TURN = 64, WAITING_MAX = 4096, RETRY_MS = 100 };

struct gateway_listener {
    struct task task;
    struct watch watch;
    int type, protocol;
    struct gateway_listener *next;
};

static struct gateway_listener *listeners;

/* By what was dialled, since a rule may have a listener on port 53 of every address. */
static bool is_for_name_server(int fd)
{
    union socket_address dialled = {0};

    getsockname(fd, &dialled.any, &(socklen_t){sizeof dialled});
    return socket_address_port(&dialled) == PORT_DNS &&
           address_within(socket_address_host(&dialled), BOX_RESOLVER);
}

/* False if nothing waits. */
static bool serve(struct gateway_listener *listener)
{
    if (listener->type != SOCK_STREAM)
        return listener->type == SOCK_RAW ? refusals_read(listener->watch.fd, listener->protocol)
                                          : dns_server_receive(listener->watch.fd);

    int fd = accept4(listener->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    /* If accept fails for lack of descriptors, no new event comes for the waiting connection. */
    task_set_timeout(&listener->task, fd < 0 && errno != EAGAIN ? RETRY_MS : 0);
    if (fd >= 0)
        (is_for_name_server(fd) ? dns_server_accept : connection_accept)(fd);
    return fd >= 0;
}

static void run(struct task *task)
{
    for (int served = 0; served < SERVED_IN_A_TURN; served++)
        if (!serve((struct gateway_listener *)task))
            return;
    loop_wake(task);
}

int listeners_add(int fd)
{
    struct gateway_listener *listener = xalloc(sizeof *listener);

    listener->next = listeners;
    listeners = listener;
    loop_add(&listener->task, run);
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &listener->type, &(socklen_t){sizeof(int)}) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &listener->protocol, &(socklen_t){sizeof(int)}) <
            0 ||
        loop_watch(&listener->watch, fd, &listener->task) < 0)
        return fail_errno("cannot watch the box's network");
    return 0;
}

void listeners_catch_up(void)
{
    for (struct gateway_listener *listener = listeners; listener; listener = listener->next)
        for (int served = 0; served < WAITING_MAX && serve(listener); served++)
            continue;
}

void listeners_finish(void)
{
    for (struct gateway_listener *listener = listeners; listener; listener = listener->next) {
        uint32_t counts[SK_MEMINFO_VARS] = {0};

        while (serve(listener))
            continue;
        getsockopt(listener->watch.fd, SOL_SOCKET, SO_MEMINFO, counts, &(socklen_t){sizeof counts});
        if (listener->type != SOCK_STREAM) /* a client sends a dropped SYN again */
            report_lost(listener->type == SOCK_RAW ? EVENT_CONNECT : EVENT_DNS,
                        counts[SK_MEMINFO_DROPS]);
    }
}
