/* An exchange after its switch to a WebSocket. */
#include "helpers/gateway/exchange_parts.h"
#include "helpers/gateway/websocket_token.h"

/* Passes on what it has read of the client's first message, and of control frames before that. */
static struct finding pass_greeting(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct buffer *in = &connection->client.in;
    struct finding finding = {0};

    while (exchange->awaits_greeting) {
        AUTO_BUFFER struct buffer message = {0};
        size_t length;
        int whole = frames_peek(buffer_span(in), &message, &length);

        exchange->awaits_greeting = !whole || (whole > 0 && !buffer_length(&message));
        if (whole <= 0)
            break;
        if (!meter_upload(length))
            return (struct finding){REASON_UPLOAD};
        login_reload(&connection->target);
        if ((finding = greeting_fill(exchange->reply.from, &message)).reason)
            break;

        struct span sent = buffer_take(in, length);
        if (!finding.used) {
            wire_put(&connection->server, sent);
            continue;
        }
        exchange_report(connection, (struct event){.secret = finding.secret});
        frames_put_text(&connection->server.out, buffer_span(&message));
    }
    return finding;
}

enum progress exchange_relay_websocket(struct connection *connection)
{
    struct wire *client = &connection->client, *server = &connection->server;
    struct finding finding = pass_greeting(connection);
    size_t waiting = buffer_length(&server->in);
    size_t sent = connection->exchange->awaits_greeting ? 0 : buffer_length(&client->in);

    if (finding.reason)
        return exchange_refuse(connection,
                               (struct judgement){{finding.reason}, finding, finding.header}, NULL);
    if (!meter_upload(sent))
        return exchange_deny(connection, REASON_UPLOAD, NULL);
    wire_put(server, buffer_take(&client->in, sent));
    if (!connection->scrubbed)
        wire_put(client, buffer_take(&server->in, SIZE_MAX));
    else if (frames_scrub(&connection->exchange->frames, &server->in, &client->out) < 0)
        return exchange_give_up(connection, "the server's WebSocket frames are malformed");
    exchange_report_scrubbing(connection);
    meter_download(waiting - buffer_length(&server->in));
    if (server->ended)
        return exchange_close(connection);
    if (client->ended)
        wire_end(server);

    bool moved = wire_flush(server);
    moved |= wire_flush(client);
    if (client->deaf || (server->shut && (connection->secure || connections_are_winding_down())))
        return FINISHED;
    moved |= wire_is_clear(server) && wire_receive(client);
    moved |= wire_is_clear(client) && wire_receive(server);
    return moved ? MOVED : STALLED;
}
