#include "supervisor/daemon/late_server.h"

#include "lib/base/clock.h"
#include "lib/mux/connections.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"
#include "state/control.h"
#include "supervisor/daemon/relay.h"

#include <sys/socket.h>
#include <sys/wait.h>

enum { GRACE_MS = 2000 };

/* The relay's process */

/* Always fails in the end. */
static int relay_calls(struct call_relay *relay, const struct late_server *server)
{
    struct poller poller;

    if (confine_self(PROFILE_RELAY, NULL) < 0 ||
        transport_open(&relay->mux.transport, server->transport, server->transport) < 0)
        return -1;
    while (!relay->mux.transport.ended) {
        poller_begin(&poller);
        call_relay_watch(relay, server->listener, &poller);
        if (poller_run(&poller) < 0 || call_relay_receive(relay) < 0)
            return -1;
    }
    return fail("the exec server in the box has ended");
}

/*
 * The server also ends when the run does, a moment before the supervisor learns of that. Its calls
 * are cut off only after that moment, so that their clients can tell the one from the other.
 */
static void deliver_rest(struct call_relay *relay)
{
    int64_t deadline = clock_ns() + (int64_t)GRACE_MS * NS_PER_MS;
    struct poller poller;

    relay->mux.transport.from = -1;
    while (relay->has_server && clock_ns() < deadline) {
        poller_begin(&poller);
        poller_deadline(&poller, deadline);
        mux_watch(&relay->mux, &poller);
        if (poller_run(&poller) < 0)
            break;
    }
    mux_close(&relay->mux);
}

/* It stays until it is replaced, so that no client waits for an answer in vain. */
static int be_relay(void *context)
{
    static struct call_relay relay;
    const struct late_server *server = context;

    relay_calls(&relay, server);
    shutdown(server->transport, SHUT_RDWR);
    deliver_rest(&relay);
    while (poll(&(struct pollfd){server->listener, POLLIN}, 1, -1) > 0) {
        AUTO_FD int connection = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);

        connection_refuse(connection, error_text());
    }
    return -1;
}

/* The supervisor's side */

static bool is_running(const struct late_server *server)
{
    siginfo_t ended = {0};

    return server->relay > 0 && poll(&(struct pollfd){server->transport, POLLRDHUP}, 1, 0) == 0 &&
           waitid(P_PID, (id_t)server->relay, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           !ended.si_pid;
}

static void stop(struct late_server *server)
{
    spawn_kill(server->relay, SIGKILL);
    server->relay = 0;
    fd_close(&server->transport);
}

int late_server_open(struct late_server *server, struct box *box)
{
    int ends[2];

    if (is_running(server))
        return 0;
    stop(server);
    if (server->listener < 0)
        server->listener = socket_listen_at(box->plan->context->run->fd, RUN_CALLS, SOCK_STREAM);
    if (server->listener < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot open the box's socket for commands");

    AUTO_FD int far_end = ends[1];
    server->transport = ends[0];
    server->relay = spawn(&(struct spawn){.function = be_relay,
                                          .name = "motte-relay",
                                          .context = server,
                                          .keep = FDS(server->listener, server->transport),
                                          .group = GROUP_NEW_SESSION},
                          NULL);
    return server->relay < 0 ? -1 : box_start_exec_server(box, far_end);
}

void late_server_close(struct late_server *server, const struct run *run)
{
    if (server->listener >= 0)
        unlinkat(run->fd, RUN_CALLS, 0);
    fd_close(&server->listener);
    stop(server);
}
