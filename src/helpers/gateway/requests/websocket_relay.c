/* The phase of an exchange after a switch to a WebSocket. Both of its streams are HTTP/1. */
#include "helpers/gateway/meter.h"
#include "helpers/gateway/requests/exchange.h"
#include "helpers/gateway/secrets/websocket_token.h"

/* Passes on what it has read of the client's first message, and of control frames before that. */
static struct finding pass_first_message(struct exchange *exchange)
{
    struct sock *server = http1_sock(exchange->server);
    struct buffer *in = &http1_sock(exchange->client)->in;
    struct finding finding = {0};

    while (!exchange->has_first_message) {
        AUTO_BUFFER struct buffer message = {0};
        size_t length;
        int whole = websocket_token_is_expected(exchange->to.target)
                        ? websocket_filter_peek(buffer_span(in), &message, &length)
                        : -1;

        exchange->has_first_message = whole < 0 || (whole && buffer_length(&message));
        if (whole <= 0)
            break;
        if (!meter_upload(length))
            return (struct finding){REASON_UPLOAD};
        login_reload(exchange->to.target);
        if ((finding = websocket_token_fill(exchange->to, &message)).reason)
            break;

        struct span sent = buffer_take(in, length);
        exchange->uploaded += length;
        if (!finding.used) {
            sock_put(server, sent);
            continue;
        }
        exchange_report_outcome(exchange, (struct event){.secret = finding.secret});
        websocket_put_masked_text(&server->out, buffer_span(&message));
    }
    return finding;
}

static enum progress finish(struct exchange *exchange)
{
    stream_put_end(exchange->client, NULL);
    exchange->writer.done = true;
    return FINISHED;
}

enum progress websocket_relay(struct exchange *exchange)
{
    struct sock *client = http1_sock(exchange->client), *server = http1_sock(exchange->server);
    struct finding finding = pass_first_message(exchange);
    size_t waiting = buffer_length(&server->in);
    size_t sent = exchange->has_first_message ? buffer_length(&client->in) : 0;

    if (finding.reason)
        return exchange_refuse(
            exchange, (struct request_check){{finding.reason}, finding, finding.where}, NULL);
    if (!meter_upload(sent))
        return exchange_deny(exchange, REASON_UPLOAD, NULL);
    exchange->uploaded += sent;
    sock_put(server, buffer_take(&client->in, sent));
    if (!exchange->connection->scrubbed)
        sock_put(client, buffer_take(&server->in, SIZE_MAX));
    else if (websocket_filter_scrub(&exchange->websocket, &server->in, &client->out) < 0)
        return exchange_fail(exchange, "the server's WebSocket frames are malformed");
    exchange_report_scrubbing(exchange);
    meter_download(waiting - buffer_length(&server->in));
    exchange->writer.received += waiting - buffer_length(&server->in);
    if (server->at_eof)
        return finish(exchange);
    if (client->at_eof)
        sock_shutdown(server);

    bool moved = sock_flush(server);
    moved |= sock_flush(client);
    if (client->write_failed ||
        (server->is_shut_down && (exchange->to.secure || connections_are_draining())))
        return finish(exchange);
    moved |= sock_is_flushed(server) && sock_receive(client);
    moved |= sock_is_flushed(client) && sock_receive(server);
    return moved ? MOVED : STALLED;
}
