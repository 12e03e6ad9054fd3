#include "supervisor/daemon/relay.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/mux/connections.h"

#include <sys/socket.h>

static int accept_call(void *context, const struct pollfd *listener)
{
    struct call_relay *relay = context;
    AUTO_FD int connection = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    int number = connection_first_free(&relay->mux, 0);

    if (relay->refusal) {
        connection_refuse(connection, relay->refusal);
        return 0;
    }
    if (number < CONNECTIONS_MAX) {
        relay->was_called = true;
        connection_offer(&relay->mux, number, take_fd(&connection));
        return 0;
    }

    AUTO_FREE char *why =
        xformat("the box already has %d calls running, which is the maximum", CONNECTIONS_MAX);
    connection_refuse(connection, why);
    return 0;
}

void call_relay_watch(struct call_relay *relay, int listener, struct poller *poller)
{
    mux_watch(&relay->mux, poller);
    if (relay->has_server)
        poller_add(poller, listener, POLLIN, accept_call, relay);
}

bool call_relay_is_idle(const struct call_relay *relay, int listener)
{
    for (int number = 0; number < CONNECTIONS_MAX; number++)
        if (connection_first_free(&relay->mux, number) != number)
            return false;
    return poll(&(struct pollfd){listener, POLLIN}, 1, 0) == 0;
}

int call_relay_receive(struct call_relay *relay)
{
    struct frame frame;

    for (const char *body; (body = transport_next(&relay->mux.transport, &frame));)
        if (frame.type == FRAME_STARTED)
            relay->has_server = true;
        else if (frame.type == FRAME_FAILED && !relay->has_server)
            return fail("%.*s", (int)frame.length, body);
        else if (mux_receive(&relay->mux, &frame, body) < 0)
            return -1;
    return 0;
}
