#include "helpers/gateway/connections/tunnel.h"
#include "helpers/gateway/meter.h"

#include <fcntl.h>
#include <sys/param.h>

/*
 * Pipes use kernel memory, so only a few are enlarged. One spare is kept, which most flows borrow.
 */
enum { LARGE_PIPE_BYTES = 1 << 20, LARGE_PIPES_MAX = 8 };

static int spare[2] = {-1, -1};
static size_t pipes;

static int borrow_pipe(struct flow *flow)
{
    if (spare[0] >= 0) {
        flow->pipe[0] = take_fd(&spare[0]);
        flow->pipe[1] = take_fd(&spare[1]);
        return 0;
    }
    if (pipe2(flow->pipe, O_NONBLOCK | O_CLOEXEC) < 0)
        return -1;
    if (pipes++ < LARGE_PIPES_MAX)
        fcntl(flow->pipe[0], F_SETPIPE_SZ, LARGE_PIPE_BYTES);
    return 0;
}

static void return_pipe(struct flow *flow)
{
    if (spare[0] < 0 && !flow->held) {
        spare[0] = flow->pipe[0];
        spare[1] = flow->pipe[1];
        return;
    }
    close(flow->pipe[0]);
    close(flow->pipe[1]);
    flow->held = 0;
    pipes--;
}

/* These return 1 if they made progress, 0 if not, and -1 if the connection must be aborted. */
static int drain(struct flow *flow, struct sock *to)
{
    if (!flow->held || !to->watch.writable)
        return 0;

    ssize_t sent = splice(flow->pipe[0], NULL, to->watch.fd, NULL, flow->held, SPLICE_F_NONBLOCK);
    if (sent < 0 && errno == EAGAIN)
        return to->watch.writable = false;
    to->write_failed = sent < 0;
    flow->held -= to->write_failed ? 0 : (size_t)sent;
    if (to->write_failed || !flow->held)
        return_pipe(flow);
    return 1;
}

static bool meter(struct connection *connection, const struct flow *flow, size_t bytes)
{
    if (connection->dial.sockets) /* an inbound connection's bytes stay on this machine */
        return true;
    if (flow == &connection->down)
        meter_download(bytes);
    if (flow == &connection->down || meter_upload(bytes))
        return true;
    connection_deny(connection, (struct rule_decision){REASON_UPLOAD}, NULL);
    return false;
}

static int fill(struct connection *connection, struct flow *flow, struct sock *from)
{
    if (borrow_pipe(flow) < 0)
        return -1;

    ssize_t got =
        splice(from->watch.fd, NULL, flow->pipe[1], NULL, LARGE_PIPE_BYTES, SPLICE_F_NONBLOCK);
    from->watch.readable = got >= 0 || errno != EAGAIN;
    from->at_eof = got <= 0 && from->watch.readable;
    from->read_failed = got < 0 && from->at_eof;
    flow->held = (size_t)MAX(got, 0);
    if (!flow->held)
        return_pipe(flow);
    return meter(connection, flow, flow->held) ? from->watch.readable : -1;
}

static int pump(struct connection *connection, struct flow *flow, struct sock *from,
                struct sock *to)
{
    int moved = sock_flush(to);

    if (!sock_is_flushed(to) || to->write_failed || to->wants_shutdown)
        return moved;
    if (!flow->held && from->at_eof) {
        if (!from->read_failed)
            sock_shutdown(to);
        return from->read_failed ? -1 : 1;
    }
    if (!flow->held && from->watch.readable && to->watch.writable)
        moved |= fill(connection, flow, from);
    return moved < 0 ? -1 : moved | drain(flow, to);
}

/* A peer that has stopped reading may have said why, so the other direction goes on. */
static enum progress relay(struct connection *connection)
{
    struct sock *client = &connection->client, *server = &connection->server;
    int up = pump(connection, &connection->up, client, server);
    int down = up < 0 ? -1 : pump(connection, &connection->down, server, client);
    bool up_over = server->is_shut_down || server->write_failed,
         down_over = client->is_shut_down || client->write_failed;

    if (down < 0)
        return connection_abort(connection);
    if ((up_over && down_over) ||
        (connections_are_draining() && (up_over || connection->dial.sockets)))
        return FINISHED;
    return up || down ? MOVED : STALLED;
}

enum progress tunnel_start(struct connection *connection)
{
    struct sock *client = &connection->client, *server = &connection->server;

    if (!meter(connection, &connection->up, buffer_length(&client->in)))
        return connection_abort(connection);
    sock_put(server, buffer_take(&client->in, SIZE_MAX));
    sock_put(client, buffer_take(&server->in, SIZE_MAX));
    return connection_enter(connection, relay, 0);
}

void tunnel_free(struct connection *connection)
{
    if (connection->up.held)
        return_pipe(&connection->up);
    if (connection->down.held)
        return_pipe(&connection->down);
}
