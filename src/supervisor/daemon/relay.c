#include "supervisor/daemon/relay.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/mux/connections.h"

#include <sys/socket.h>

static int accept_call(void *mux, const struct pollfd *listener)
{
    AUTO_FD int connection = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    int number = connection_first_free(mux, 0);

    if (number < CONNECTIONS_MAX) {
        connection_offer(mux, number, take_fd(&connection));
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
        poller_add(poller, listener, POLLIN, accept_call, &relay->mux);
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
