#include "helpers/gateway/connections/http.h"

#include "helpers/gateway/requests/exchange.h"
#include "lib/base/alloc.h"

#include <string.h>
#include <sys/param.h>

enum {
    PREFACE_MS = 30000,
    LINGER_MS = 30000, /* for a client to finish sending and read the response */
};

/* To close with input unread would reset the connection, and the client might miss the answer. */
static enum progress linger(struct connection *connection)
{
    struct sock *client = &connection->client;
    bool moved = sock_flush(client);
    bool has_delivered = LIST_EMPTY(&connection->exchanges) &&
                         (!connection->servers || server_pool_finish(connection->servers));

    moved |= sock_receive(client);
    buffer_take(&client->in, SIZE_MAX);
    if (has_delivered &&
        (!sock_is_open(client) || client->write_failed || (client->is_shut_down && client->at_eof)))
        return FINISHED;
    if (!connection->task.deadline && LIST_EMPTY(&connection->exchanges) &&
        (client->is_shut_down || !sock_is_open(client)))
        task_set_timeout(&connection->task, LINGER_MS);
    return moved ? MOVED : STALLED;
}

static enum progress close_client(struct connection *connection)
{
    if (sock_is_open(&connection->client))
        sock_shutdown(&connection->client);
    return connection_enter(connection, linger, 0);
}

static enum progress serve_http1(struct connection *connection)
{
    struct sock *client = &connection->client;

    if (connection->http1.is_open)
        return STALLED;
    if (connection->http1.closes)
        return close_client(connection);

    bool moved = sock_flush(client);
    if (!sock_is_flushed(client))
        return moved ? MOVED : STALLED;
    moved |= !buffer_length(&client->in) && sock_receive(client);
    if (client->write_failed || (client->at_eof && !buffer_length(&client->in)))
        return close_client(connection);
    if (!buffer_length(&client->in))
        return moved ? MOVED : STALLED;

    struct exchange *exchange = exchange_new(connection);
    exchange_begin(exchange, http1_open(&connection->http1, &exchange->task));
    return STALLED;
}

static bool accept_stream(struct task *owner, struct http_stream *stream)
{
    if (exchanges_are_at_limit())
        return false;

    struct exchange *exchange = exchange_new((struct connection *)owner);
    stream->task = &exchange->task;
    exchange_begin(exchange, stream);
    return true;
}

static enum progress serve_http2(struct connection *connection)
{
    const char *fault;
    enum progress progress = http2_step(connection->http2, &fault);

    /* Such a failure may pass, so the client's next request must come on a new connection. */
    if (connection->failure.reason || connection->failure.text)
        http2_go_away(connection->http2);
    if (progress != FINISHED)
        return progress;
    if (fault) {
        AUTO_FREE char *detail = xformat("HTTP/2: %s", fault);

        connection_deny(connection, (struct rule_decision){REASON_MALFORMED}, detail);
    }
    http2_free(take(&connection->http2));
    return close_client(connection);
}

/*
 * HTTP/2 keeps its connection after a denial, and a grant may follow. Each request's own check
 * gives the denial for as long as it holds.
 */
static void start_http2(struct connection *connection)
{
    enum reason reason = connection->failure.reason;

    if (reason == REASON_UNLISTED || reason == REASON_PORT || reason == REASON_EXPIRED ||
        reason == REASON_DENY_RULE) {
        free(connection->failure.text);
        connection->failure = (struct dial_failure){0};
    }
    connection->http2 = http2_new(&connection->client, &connection->task, accept_stream);
}

/* The first bytes decide, and not ALPN: some clients offer HTTP/2 and then do not speak it. */
static enum progress detect_version(struct connection *connection)
{
    struct sock *client = &connection->client;
    bool moved = sock_flush(client);

    moved |= sock_receive(client);

    struct span start = buffer_span(&client->in);
    size_t needed = strlen(HTTP2_PREFACE_START);
    bool is_http2 = memcmp(start.data, HTTP2_PREFACE_START, MIN(start.length, needed)) == 0;
    if (is_http2 && start.length < needed && !client->at_eof) {
        if (start.length && !connection->task.deadline)
            task_set_timeout(&connection->task, PREFACE_MS);
        return moved ? MOVED : STALLED;
    }
    is_http2 &= start.length >= needed;
    connection->servers = server_pool_new(&connection->target,
                                          connection->secure ? DIAL_HTTPS
                                          : is_http2         ? DIAL_RAW
                                                             : DIAL_HTTP,
                                          &connection->task);
    if (is_http2)
        start_http2(connection);
    else
        connection->http1 = (struct http1){.sock = client, .owner = &connection->task};
    return connection_enter(connection, is_http2 ? serve_http2 : serve_http1, 0);
}

enum progress connection_serve_http(struct connection *connection)
{
    return connection_enter(connection, detect_version, 0);
}

void connection_free_http(struct connection *connection)
{
    while (!LIST_EMPTY(&connection->exchanges))
        exchange_end(LIST_FIRST(&connection->exchanges));
    http2_free(connection->http2);
    if (connection->servers)
        server_pool_free(connection->servers);
}
